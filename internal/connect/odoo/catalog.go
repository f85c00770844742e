package odoo

import (
	"fmt"
	"slices"
	"strings"
)

// kind is a sort of record under the name that people give it. Its lists of fields are split by spaces,
// and hold the names of all versions: those that a server lacks are passed over.
type kind struct {
	name, model string
	// only picks the records, and counted those of them that a report adds up.
	only, counted []string
	// shown is listed, text is searched, and a report adds up sum, but never across values of apart.
	shown, text, sum, apart string
	// fresh is what a new record starts with.
	fresh object
}

func kinds() []kind {
	const (
		order = "name partner_id date_order amount_total currency_id state invoice_status user_id"
		move  = "name partner_id move_type invoice_date invoice_date_due amount_total amount_residual currency_id state payment_state"
		party = "name partner_id ref"
	)
	posted, unpaid := []string{"state = posted"}, []string{"state = posted", "amount_residual != 0"}
	sales, costs := "move_type in out_invoice,out_refund", "move_type in in_invoice,in_refund"
	const totals = "amount_untaxed_signed amount_total_signed amount_residual_signed" // in the company's currency, less credit notes
	return []kind{
		{name: "contacts", model: "res.partner", shown: "name parent_id email phone city country_id", text: "name email phone ref parent_id"},
		{name: "leads", model: "crm.lead", shown: "name partner_id email_from stage_id expected_revenue probability user_id date_deadline",
			text: "name partner_id partner_name contact_name email_from", sum: "expected_revenue", fresh: object{"type": "opportunity"}},
		{name: "activities", model: "mail.activity", shown: "res_name res_model activity_type_id summary date_deadline user_id", text: "summary res_name"},
		{name: "orders", model: "sale.order", only: []string{"state not in draft,sent,cancel"}, shown: order, text: party, sum: "amount_untaxed amount_total"},
		{name: "quotations", model: "sale.order", only: []string{"state in draft,sent"}, shown: order, text: party, sum: "amount_untaxed amount_total"},
		{name: "sold", model: "sale.report", only: []string{"state not in draft,sent,cancel"}, shown: "name date partner_id product_id product_uom_qty price_subtotal user_id",
			text: "name partner_id product_id", sum: "price_subtotal product_uom_qty"},
		{name: "purchases", model: "purchase.order", counted: []string{"state in purchase,done"}, shown: order, text: party, sum: "amount_untaxed amount_total"},
		{name: "products", model: "product.product", shown: "name default_code list_price qty_available virtual_available uom_id", text: "name default_code barcode"},
		{name: "stock", model: "stock.quant", only: []string{"location_id.usage = internal"}, shown: "product_id location_id quantity reserved_quantity", text: "product_id location_id", sum: "quantity"},
		{name: "transfers", model: "stock.picking", shown: "name picking_type_code partner_id origin location_id location_dest_id scheduled_date state", text: "name partner_id origin"},
		{name: "invoices", model: "account.move", only: []string{sales}, counted: posted, shown: move, text: party, sum: totals, fresh: object{"move_type": "out_invoice"}},
		{name: "unpaid_invoices", model: "account.move", only: append(unpaid, sales), shown: move, text: party, sum: "amount_residual_signed", fresh: object{"move_type": "out_invoice"}},
		{name: "bills", model: "account.move", only: []string{costs}, counted: posted, shown: move, text: party, sum: totals, fresh: object{"move_type": "in_invoice"}},
		{name: "unpaid_bills", model: "account.move", only: append(unpaid, costs), shown: move, text: party, sum: "amount_residual_signed", fresh: object{"move_type": "in_invoice"}},
		{name: "payments", model: "account.payment", apart: "payment_type", counted: []string{"state not in draft,cancel,canceled,rejected"}, shown: "name date partner_id payment_type amount currency_id state", text: party, sum: "amount"},
		{name: "ledger", model: "account.move.line", only: []string{"parent_state = posted"}, shown: "date move_id account_id partner_id name debit credit", text: party + " account_id", sum: "balance debit credit"},
		{name: "models", model: "ir.model", shown: "model name", text: "model name"},
	}
}

func kindNames() (names string) {
	for _, k := range kinds() {
		names += k.name + ", "
	}
	return names + "or a technical name such as project.task"
}

// kindOf takes a kind's name, also in the singular, or a model's.
func kindOf(name string) (kind, error) {
	name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), " ", "_")
	k := kind{name: name, model: name, shown: "display_name partner_id user_id stage_id state date", text: "name"}
	for _, known := range slices.Backward(kinds()) {
		if known.name == name || known.name == name+"s" {
			return known, nil
		} else if known.model == name {
			k.shown, k.text = known.shown, known.text
		}
	}
	if !strings.Contains(name, ".") || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._") != "" {
		return k, fmt.Errorf("%.60q is no kind; there are %s", name, kindNames())
	} else if strings.HasPrefix(name, "ir.") && name != "ir.model" {
		return k, fmt.Errorf("%s holds Odoo's own settings, which agents are not given", name)
	}
	return k, nil
}

// The fields that hold a document's lines, and what is shown of each line.
const (
	lineFields = "order_line invoice_line_ids move_ids_without_package move_lines"
	lineShown  = "product_id name product_uom_qty product_qty quantity price_unit discount price_subtotal"
)

// aliases are everyday words for fields.
func aliases(word string) string {
	return map[string]string{
		"customer": "partner_id", "vendor": "partner_id", "contact": "partner_id", "salesperson": "invoice_user_id user_id", "status": "state",
		"date": "invoice_date date_order scheduled_date date_deadline create_date", "due": "invoice_date_due date_deadline", "total": "amount_total",
		"price": "price_unit list_price", "quantity": "product_uom_qty qty_available", "email": "email_from",
	}[word]
}

// step is a button in Odoo.
type step struct {
	method, does string
	// wizard, if set, is the dialog whose button it is.
	wizard string
}

// steps returns what can be done to a model's records, by action.
func steps(model string) map[string]step {
	return map[string]map[string]step{
		"crm.lead": {"won": {method: "action_set_won", does: "Mark as won"}, "lost": {method: "action_set_lost", does: "Mark as lost"}},
		"sale.order": {"confirm": {method: "action_confirm", does: "Confirm"}, "cancel": {method: "action_cancel", does: "Cancel"},
			"invoice": {"create_invoices", "Draft an invoice for what is due on", "sale.advance.payment.inv"}},
		"purchase.order": {"confirm": {method: "button_confirm", does: "Confirm"}, "cancel": {method: "button_cancel", does: "Cancel"}},
		"stock.picking": {"confirm": {method: "action_confirm", does: "Confirm"}, "cancel": {method: "action_cancel", does: "Cancel"},
			"validate": {method: "button_validate", does: "Move the goods of"}},
		"account.move": {"confirm": {method: "action_post", does: "Post to the books"}, "cancel": {method: "button_cancel", does: "Cancel"},
			"pay": {"action_create_payments", "Record a payment, in full unless an amount is given, of", "account.payment.register"}},
		"account.payment": {"confirm": {method: "action_post", does: "Post to the books"}, "cancel": {method: "action_cancel", does: "Cancel"}},
	}[model]
}
