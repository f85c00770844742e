package app

import "chela/internal/connect/odoo"

func (a *App) openOdoo() {
	connections := &odoo.Connections{Runner: a.runner}
	a.runner.Extend(connections.Offer)
	a.routes = append(a.routes, connections.Routes)
	a.checks = append(a.checks, func() (checks []Check) {
		all, err := connections.All()
		if err != nil {
			return []Check{known("Odoo", "", err)}
		}
		for _, c := range all {
			checks = append(checks, Check{Name: "Odoo of " + c.Agent + " for " + c.Owner, Look: c.Test})
		}
		return checks
	})
}
