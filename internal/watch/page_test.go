//go:build unix

package watch

import (
	"fmt"
	"net/http"
	"testing"
)

func TestAPageThatIsAllScriptIsRefused(t *testing.T) {
	for content, want := range map[string]string{`<div id="app"></div>`: "failed: until its scripts run", "<p>Sold out</p>": ""} {
		w := newWatcher(t, Source{})
		w.serve(func(out http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(out, "<html><body>"+content+"<script>start()</script></body></html>")
		})
		w.sees(want)
	}
}
