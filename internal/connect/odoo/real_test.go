//go:build realodoo

package odoo

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestARealServer takes a sale from a lead to its payment. It leaves records behind; docs/odoo.md says how to run it.
func TestARealServer(t *testing.T) {
	login := Login{URL: os.Getenv("ODOO_URL"), Database: os.Getenv("ODOO_DATABASE"), User: os.Getenv("ODOO_USER"), Key: "not-the-key"}
	if _, err := signIn(t.Context(), login); err == nil || !strings.Contains(err.Error(), "does not accept") {
		t.Fatalf("a wrong key gave: %v", err)
	}
	login.Key = os.Getenv("ODOO_KEY")
	a, err := signIn(t.Context(), login)
	if err != nil {
		t.Fatal(err)
	}
	mark := strings.NewReplacer("@@", rand.Text()[:6])
	do := func(name, args string, want ...string) string {
		t.Helper()
		got := use(t, a, name, mark.Replace(args))
		t.Logf("%s %s\n%s", name, args, got)
		for _, part := range want {
			expect(t, got, mark.Replace(part))
		}
		return got
	}
	number := func(text string) string {
		return regexp.MustCompile(`Done\. .*? #(\d+) \(|$`).FindStringSubmatch(text)[1]
	}
	act := func(action, kind, record, more string, want ...string) string {
		t.Helper()
		return do("write", fmt.Sprintf(`{"action":%q,"kind":%q,"record":%q%s}`, action, kind, record, more), want...)
	}
	stocked := map[bool]string{false: `"type":"product"`, true: `"is_storable":true`}[a.Version >= 18]
	act("create", "contact", "", `,"values":{"name":"Acme @@","email":"a@example.org","country":"Japan","is_company":true}`, "Done.", "Japan")
	act("create", "products", "", `,"values":{"name":"Desk @@","price":100,"taxes":[],"invoice_policy":"order",`+stocked+`}`, "Done.")
	act("create", "leads", "", `,"values":{"name":"Office @@","customer":"Acme @@","expected_revenue":500,"description":"a <b> & c"}`, "Done.", "a <b> & c")
	act("update", "leads", "Office @@", `,"values":{"stage":"Qualified"}`, "New #1 → Qualified", "Done.")
	act("note", "leads", "Office @@", `,"note":"Call <b>soon</b> & often"`, ": Call <b>soon</b> & often")
	act("remind", "leads", "Office @@", `,"note":"Ring @@","values":{"due":"2031-02-03"}`, "Done.")
	do("search", `{"kind":"activities","text":"Ring @@"}`, "1 found", "2031-02-03")
	do("report", `{"kind":"leads","text":"@@","group_by":["stage"]}`, "Qualified #2 |", "| 1 | 500")
	act("won", "leads", "Office @@", "", "(probability): 100")
	act("lost", "leads", number(act("create", "leads", "", `,"values":{"name":"Other"}`)), "", "Done.")

	quotation := act("create", "quotations", "", `,"values":{"customer":"Acme @@"},"lines":[{"product":"Desk @@","quantity":2},{"product":"Desk @@","price":7}]`, "(amount_total): 207")
	order, lines := number(quotation), regexp.MustCompile(`(?m)^(\d+) \| Desk`).FindAllStringSubmatch(quotation, -1)
	act("update", "quotations", order, fmt.Sprintf(`,"lines":[{"id":%s,"quantity":3},{"id":%s,"remove":true}]`, lines[0][1], lines[1][1]), "2 → 3", "(amount_total): 300")
	act("invoice", "orders", order, "", "Nothing was changed. Odoo refused")
	act("confirm", "quotations", order, "", "(state): sale")
	do("search", `{"kind":"orders","where":["customer = Acme @@","date = today","total >= 300","salesperson = me"],"order":"total desc"}`, "1 found")
	do("report", `{"kind":"orders","text":"Acme @@","group_by":["date:month"]}`, "| 1 | 300 | 300")
	do("report", `{"kind":"sold","text":"Desk @@","group_by":["product"]}`, "| 300 | 3")

	first := func(text string) string { return regexp.MustCompile(`(?m)^(\d+) \||$\z`).FindStringSubmatch(text)[1] }
	delivery := first(do("search", `{"kind":"transfers","text":"Acme @@"}`, "1 found"))
	receipt := number(act("create", "transfers", "", `,"values":{"picking_type":"Receipts","location":"Vendors","location_dest":"WH/Stock"},"lines":[{"product":"Desk @@","quantity":10}]`, "Done."))
	if act("confirm", "transfers", receipt, "", "Done."); a.Version >= 17 {
		act("validate", "transfers", receipt, "", "(state): done")
		act("validate", "transfers", delivery, "", "(state): done")
		do("search", `{"kind":"products","text":"Desk @@","where":["qty_available > 0"]}`, "| 100 | 7 | 7 |")
		do("report", `{"kind":"stock","text":"Desk @@","group_by":["location"]}`, "| 1 | 7")
	} else {
		act("validate", "transfers", receipt, "", "asks a further question")
	}

	act("invoice", "orders", order, "", "(invoice_status): invoiced")
	invoice := first(do("search", `{"kind":"invoices","text":"Acme @@","where":["status = Draft"]}`, "1 found"))
	do("report", `{"kind":"invoices","text":"Acme @@"}`, "state = posted", "!300")
	act("confirm", "invoices", invoice, "", "(state): posted")
	act("pay", "invoices", invoice, `,"values":{"amount":120}`, "(amount_residual): 180")
	do("search", `{"kind":"unpaid_invoices","text":"Acme @@","where":["due <= today"]}`, "1 found")
	do("report", `{"kind":"unpaid_invoices","text":"Acme @@","group_by":["customer"]}`, "| 1 | 180")
	do("report", `{"kind":"ledger","where":["customer = Acme @@"],"group_by":["account"]}`, "| -300 | 0 | 300")
	do("report", `{"kind":"payments","text":"Acme @@"}`, "1 | 120")
	bill := number(act("create", "bills", "", `,"values":{"vendor":"Acme @@","date":"today"},"lines":[{"product":"Desk @@","quantity":1,"price":40}]`, "Done.", "in_invoice", "| 40 |"))
	act("cancel", "bills", bill, "", "(state): cancel")
	act("cancel", "quotations", number(act("create", "quotations", "", `,"values":{"customer":"Acme @@"}`)), "", "(state): cancel")

	for _, k := range kinds() {
		if k.name != "purchases" { // which is not installed
			expect(t, use(t, a, "search", fmt.Sprintf(`{"kind":%q,"text":"e"}`, k.name)), " found in ")
			expect(t, use(t, a, "report", fmt.Sprintf(`{"kind":%q}`, k.name)), "count")
		}
	}
	do("search", `{"kind":"res.country","skip":25,"fields":["code"]}`, "For more, skip 50.")
	do("search", `{"kind":"leads","describe":true,"text":"priority"}`, "selection")
	do("search", `{"kind":"no.such"}`, "Odoo refused")
}
