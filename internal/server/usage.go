package server

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/cost"
)

// Spending is what models used from the start of a day on, and how the budgets stand.
type Spending struct {
	Since   string       `json:"since" format:"date"`
	By      string       `json:"by"`
	Rows    []cost.Total `json:"rows"`
	Total   cost.Total   `json:"total"`
	Budgets []cost.Gauge `json:"budgets"`
}

func (s *server) usageRoutes(api huma.API) {
	type query struct {
		By    string    `query:"by" enum:"agent,person,model,job,day" default:"model"`
		Since time.Time `query:"since" doc:"Whole days count. The default is the first of this month."`
	}
	Route(api, http.MethodGet, "/api/usage", "get-usage", "Sum tokens and cost, and say how much of each budget is used",
		func(ctx context.Context, in *query) (Spending, error) {
			if now := time.Now(); in.Since.IsZero() {
				in.Since = time.Date(now.Year(), now.Month(), 1, 12, 0, 0, 0, time.Local)
			}
			rows, err := s.Ledger.Totals(ctx, in.By, in.Since)
			if err != nil {
				return Spending{}, err
			}
			budgets, err := s.Ledger.Gauges(ctx)
			total := cost.Total{Name: "total"}
			for i, row := range rows {
				if in.By == "job" && !Owns(ctx) { // a job's ID begins with a word of what it does
					rows[i].Name = row.Name[strings.LastIndex(row.Name, "-")+1:]
				}
				total.Calls, total.Usage = total.Calls+row.Calls, total.Plus(row.Usage)
			}
			return Spending{in.Since.Local().Format(time.DateOnly), in.By, append([]cost.Total{}, rows...), total, append([]cost.Gauge{}, budgets...)}, err
		})
}
