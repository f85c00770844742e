package guard_test

import (
	"fmt"
	"strings"
	"testing"

	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/store/storetest"
	"chela/internal/tool"
)

func TestALastingApprovalOfAPushGivesItsTokenToThatSiteAlone(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.must(w.Vault.Set(secret.Slot{Agent: "main", Owner: people.OwnerID, Name: "GIT_TOKEN"}, "for-the-first-site"))
	w.write("work/.git/config", "[remote \"origin\"]\nurl = https://git.example.org/a\n[remote \"fork\"]\nurl = https://example.net/a\n[remote \"plain\"]\nurl = http://git.example.org/a\n")
	w.grant("example.net")
	asked := w.decide("run git push")
	if how := guard.HowToGrant(asked.Scopes); !strings.Contains(how, "add git.example.org '$GIT_TOKEN'`") {
		t.Error(how)
	}
	w.approved = asked.Scopes
	w.expect("allow: run git push origin main\n ask high: run git push fork\n ask high: run git push plain\n ask high: run make +$GIT_TOKEN")
	w.grant("$GIT_TOKEN")
	for call, want := range map[string]string{
		"run git push && git pull fork":            "[https://git.example.org]",
		"run git push fork":                        "[https://example.net]",
		"run git pull +example.net +$GIT_TOKEN":    "[https://example.net http://example.net]",
		"run git push && git pull +$GIT_TOKEN":     "[https://git.example.org]",
		"run git pull fork && make +$GIT_TOKEN":    "[]",
		"run git push; git pull fork +example.net": "[https://git.example.org]",
	} {
		if d := w.decide(call); d.Verdict != guard.Allow || fmt.Sprint(d.Access.GitSites) != want {
			t.Errorf("%s: %s, for %v", call, d.Verdict, d.Access.GitSites)
		}
	}
}

func TestAWatchOfAListedCommandIsWeighedAsAnyOther(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.policy.Outside = []string{"uptime"}
	if d := w.decide("run uptime"); d.Verdict != guard.Ask || !strings.Contains(d.Scopes[0].InWords(), "outside the sandbox") {
		t.Errorf("%+v", d)
	}
	watch := guard.Call{Name: "shell", Effect: tool.Effect{Kind: tool.Run, Command: "uptime", Inside: true}}
	if d := w.gate().Decide(w.Context(), watch); d.Verdict != guard.Allow || d.Access.Outside != nil {
		t.Errorf("%+v", d)
	}
}
