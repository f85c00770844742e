package odoo

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"chela/internal/connect/odoo/odootest"
	_ "chela/internal/seedtest"
	"chela/internal/tool"
)

// use calls a tool as the runner does, and returns a write's plan before its result.
func use(t *testing.T, a account, name, args string) (text string) {
	t.Helper()
	for _, one := range a.tools() {
		if one.Name != "odoo_"+name {
			continue
		}
		action, err := one.Prepare(args)
		if err != nil {
			return err.Error()
		} else if plan := action.Effect.Service.Plan; plan != nil {
			text, _ = plan(t.Context())
		}
		result, err := action.Run(t.Context(), tool.Env{})
		if err != nil {
			return err.Error()
		} else if result.Untrusted == "" {
			t.Errorf("%s is trusted", result.Text)
		}
		text += "\n" + result.Text
	}
	return text
}

// expect checks that got holds each part, and none of those that start with "!".
func expect(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text, absent := strings.CutPrefix(part, "!"); strings.Contains(got, text) == absent {
			t.Errorf("%q does not hold of:\n%.2000s", part, got)
		}
	}
}

func eachVersion(t *testing.T, test func(*testing.T, *odootest.Server, account)) {
	for _, version := range []int{14, 19} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			server := odootest.Start(t, version)
			a, err := signIn(t.Context(), Login{URL: " " + server.URL + "/odoo/crm?debug=1", User: "admin", Key: odootest.Key + "\r\n"})
			if err != nil || a.Version != version || a.Name != "Administrator" {
				t.Fatal(a.Version, a.Name, err)
			}
			test(t, server, a)
		})
	}
}

func TestALoginThatDoesNotWorkSaysWhy(t *testing.T) {
	old, current := odootest.Start(t, 14), odootest.Start(t, 19)
	moved := httptest.NewServer(http.RedirectHandler(current.URL, http.StatusTemporaryRedirect))
	defer moved.Close()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))
	defer other.Close()
	for login, want := range map[Login]string{
		{URL: current.URL, Key: "wrong"}: "does not accept", {URL: old.URL, User: "admin", Key: "wrong"}: "does not accept",
		{URL: old.URL, Key: odootest.Key}: "needs the user's login", {URL: current.URL}: "an API key is needed", {URL: "ftp://x", Key: "k"}: "the address must be",
		{URL: moved.URL, Key: odootest.Key}: "leads on to " + current.URL, {URL: other.URL, Key: "k"}: "does not answer as Odoo does",
	} {
		_, err := signIn(t.Context(), login)
		expect(t, fmt.Sprint(err), want)
	}
}

func TestWordsBecomeFiltersAndAnswersArePaged(t *testing.T) {
	eachVersion(t, func(t *testing.T, server *odootest.Server, a account) {
		for where, want := range map[string]string{
			"Customer = acme":              `[["partner_id","child_of",1],["state","in",["draft","sent"]]]`,
			"customer.email ~ 'Example'":   `["partner_id.email","ilike","Example"]`,
			"customer != empty":            `["partner_id","!=",false]`,
			"total>=1e3":                   `["amount_total",">=",1000]`,
			"status in Sales Order, draft": `"domain":[["state","in",["sale","draft"]]]`,
			"date <= 2026-03-31":           `["date_order","<","2026-03-31 15:00:00"]`,
			"date = 2026-03-31":            `["date_order",">=","2026-03-30 15:00:00"],["date_order","<","2026-03-31 15:00:00"]`,
			"customer = Acm":               "fits several records; give the number of one: Acme #1; Acme Two #2",
			"state = open":                 "one of draft (Quotation)",
			"total > 1,000":                "a plain number",
			"date > 3/4/26":                "a date such as",
			"margin > 1":                   "cannot filter by margin",
			"amount > 1":                   "Like it: amount_total",
			"anything":                     "is no condition",
		} {
			expect(t, use(t, a, "search", fmt.Sprintf(`{"kind":"Quotation","where":[%q]}`, where))+server.Calls(), want)
		}
		expect(t, use(t, a, "search", `{"kind":"contacts"}`), "30 found", "For more, skip 25.", "a ¦ b 99 ¦ forged", "!Shop 23")
		expect(t, use(t, a, "search", `{"kind":"contacts","skip":25}`), "30 found", "Shop 23", "!For more")
		expect(t, use(t, a, "search", `{"kind":"orders","record":1}`), "2026-04-01 05:00 JST", "1234567.5", "1 | 2 | 90")
		expect(t, use(t, a, "search", `{"kind":"contacts","describe":true}`), "comment: Notes; html", "!image")
		expect(t, use(t, a, "search", `{"kind":"ir.config_parameter"}`), "own settings")
		expect(t, use(t, a, "search", `{"kind":"../../web/database/drop"}`), "is no kind")
		expect(t, use(t, a, "report", `{"kind":"orders","group_by":["month"]}`), "March 2026 | USD #1 | 2 | 0.3", "!0.30")
		expect(t, server.Calls(), `"groupby":["date_order:month","currency_id"]`, `["state","not in",["draft","sent","cancel"]]`)
	})
}

func TestAWriteSendsWhatItsPlanShows(t *testing.T) {
	eachVersion(t, func(t *testing.T, server *odootest.Server, a account) {
		for args, want := range map[string]string{
			`"update","kind":"orders","record":1,"values":{"state":"sale"}`:                 "an action changes it",
			`"update","kind":"orders","record":1,"values":{"order_line":[[5]]}`:             "go in lines",
			`"update","kind":"orders","record":1,"values":{"customer":1,"partner_id":2}`:    "given twice",
			`"update","kind":"orders","record":1,"lines":[{"id":7,"remove":true}]`:          "has no line 7",
			`"update","kind":"orders","record":9,"values":{"name":"x"}`:                     "no record",
			`"update","kind":"res.users","record":1,"values":{"name":"x"}`:                  "in Odoo itself",
			`"confirm","kind":"orders","record":1,"values":{"name":"x"}`:                    "only pay",
			`"unlink","kind":"orders","record":1`:                                           "the actions for orders are",
			`"update","kind":"contacts","record":"Acme Two #1","values":{"name":"Renamed"}`: "no record",
		} {
			expect(t, use(t, a, "write", `{"action":`+args+`}`), "Nothing was changed", want)
			expect(t, server.Calls(), "! write ", "! action_")
		}
		expect(t, use(t, a, "write", `{"action":"update","kind":"orders","record":"S00001","lines":[{"id":1,"quantity":3},{"price":5}]}`), "Quantity: 2 → 3", "Add a line\n  Unit Price: 5", "Done.")
		expect(t, server.Calls(), `{"order_line":[[1,1,{"product_uom_qty":3}],[0,0,{"price_unit":5}]]}`)
		expect(t, use(t, a, "write", `{"action":"create","kind":"contacts","values":{"name":"New","notes":"<b>x"}}`), "Notes: <b>x", "Done. New #31")
		expect(t, server.Calls(), "<p>&lt;b&gt;x</p>")
		const confirm = `{"action":"confirm","kind":"orders","record":1}`
		expect(t, use(t, a, "write", confirm), "Total (amount_total): 1234567.5", "(state): sale")
		expect(t, use(t, a, "write", confirm), "Nothing was changed. Odoo refused")

		server.Cut()
		expect(t, use(t, a, "write", `{"action":"update","kind":"contacts","record":"acme","values":{"email":null}}`), "old@example.org → (empty)", "Outcome unknown", "!Nothing was changed")
		if n := strings.Count(server.Calls(), "res.partner write"); n != 1 {
			t.Errorf("the write was sent %d times", n)
		}
	})
}

func TestAnyConditionIsReadOrRefused(t *testing.T) {
	s := account{}.open(t.Context())
	all := fields{}
	for _, kind := range strings.Fields("char float boolean date datetime selection html json") {
		all[kind] = field{Name: kind, Type: kind, Searchable: true}
	}
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`(char|float|boolean|date|datetime|selection|html|json|x)(\.x)? ?(=|!=|<=|>|~| in | not in )(today|NaN|[\[\]"', 0-9a-z|#-]{0,9})`).Draw(t, "condition")
		if terms, read, err := s.terms(all, text); err == nil && (len(terms) == 0 || read == "" || strings.Contains(fmt.Sprint(terms), "float = NaN")) {
			t.Fatal(terms, read)
		}
		day := time.Unix(rapid.Int64Range(0, 4e9).Draw(t, "second"), 0).UTC().Format(time.DateTime)
		if got, err := s.parse(all["datetime"], day); got != day {
			t.Fatal(got, err)
		}
	})
}
