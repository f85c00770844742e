package odoo

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"chela/internal/tool"
)

const prompt = "The company's Odoo is connected. For its contacts, leads, sales, stock, invoices and accounts, use odoo_search, odoo_report and odoo_write."

func effect(kind tool.Kind, action string, about ...any) tool.Effect {
	summary := ""
	for _, part := range about {
		if part != nil {
			summary += " " + plain(part)
		}
	}
	return tool.Effect{Kind: kind, Service: &tool.Service{Name: source, Action: action, Closed: true}, Summary: fmt.Sprintf("%.200s", strings.TrimSpace(summary))}
}

// result counts an error as untrusted too, since it may quote records.
func result(text string, err error) (tool.Result, error) {
	if err != nil {
		text = err.Error()
	}
	return tool.Result{Text: text, Failed: err != nil, Untrusted: source}, nil
}

func room(env tool.Env) int { return min(cmp.Or(2*env.Room, pageBytes), pageBytes) }

func reader[In interface{ query() Query }](a account, name, description string, read func(*session, In, kind, int) (string, error)) tool.Tool {
	return tool.New(name, description+" The kinds: "+kindNames()+".",
		func(in In) tool.Effect { return effect(tool.Read, "read", in.query().Kind, in.query().Text) },
		func(ctx context.Context, env tool.Env, in In) (tool.Result, error) {
			k, err := kindOf(in.query().Kind)
			if err != nil {
				return tool.Result{}, err
			}
			return result(read(a.open(ctx), in, k, room(env)))
		}).As(tool.OnDemand)
}

func (q Query) query() Query { return q }

func (a account) tools() []tool.Tool {
	// Each call has a plan of its own, which the guard and the run share.
	writer := func() tool.Tool {
		var once sync.Once
		var p plan
		var failed error
		look := func(ctx context.Context, in write) (string, error) {
			once.Do(func() { p, failed = a.open(ctx).plan(in) })
			return p.text, failed
		}
		return tool.New("odoo_write", "Create or change one record in Odoo, or take it a step on. The user is shown the change and approves it, so do not ask first. "+
			"New quotations, invoices and bills are drafts until confirmed. The kinds: "+kindNames()+".",
			func(in write) tool.Effect {
				e := effect(tool.Write, in.Action, in.Action, in.Kind, in.Record)
				e.Service.Plan = func(ctx context.Context) (string, error) { return look(ctx, in) }
				return e
			},
			func(ctx context.Context, env tool.Env, in write) (tool.Result, error) {
				if _, err := look(ctx, in); err != nil {
					return result("", fmt.Errorf("Nothing was changed: %w", err))
				}
				return result(a.open(ctx).carryOut(p, room(env)))
			}).As(tool.OnDemand)
	}
	write := writer()
	write.Prepare = func(args string) (tool.Action, error) { return writer().Prepare(args) }
	return []tool.Tool{
		reader(a, "odoo_search", `List records in Odoo, or read one. Overdue invoices: {"kind":"unpaid_invoices","where":["due < today"]}. `+
			`What is in stock: {"kind":"products","text":"desk"}. One order: {"kind":"orders","record":"S00012"}.`, (*session).search),
		reader(a, "odoo_report", `Count and add up records in Odoo. Sales by month: {"kind":"orders","group_by":["date:month"]}. Best sellers: {"kind":"sold","group_by":["product"]}. `+
			`Pipeline: {"kind":"leads","group_by":["stage"]}. Who owes: {"kind":"unpaid_invoices","group_by":["customer"]}. Balances: {"kind":"ledger","group_by":["account"]}.`, (*session).report),
		write,
	}
}
