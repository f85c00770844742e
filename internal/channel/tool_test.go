package channel_test

import (
	"os"
	"path/filepath"
	"testing"

	"chela/internal/agent"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
)

func TestAMessageToAnotherChatIsKnownThere(t *testing.T) {
	eachStore(t, func(w *world) {
		w.admit(w.start())
		w.ask(message{From: stranger, Text: "hi"})
		w.replies["list"] = llmtest.Calling("message", `{"to": "?"}`)
		w.expect(w.ask(message{From: owner, Text: "list"}).Text, "telegram:2001, with Member")
		w.replies["tell"] = llmtest.Calling("message", `{"to": "telegram:2001", "text": "Dinner is at eight."}`)
		w.expect(w.ask(message{From: owner, Text: "tell"}).Text, "on its way")
		same(w, "message", w.tg.Next(stranger).Text, "Dinner is at eight.")
		w.ask(message{From: stranger, Text: "where?"})
		w.expect(string(w.lastRequest().Raw), "Dinner is at eight.")
	})
}

func TestOnlyTheWorkspacesOrdinaryFilesAreSent(t *testing.T) {
	w := lite(t)
	dir := agent.Agents{Home: w.home}.Workspace(agent.Default, people.OwnerID)
	w.must(os.MkdirAll(dir, 0o700))
	w.must(os.WriteFile(filepath.Join(dir, ".env"), []byte("KEY=1"), 0o600))
	w.must(os.WriteFile(filepath.Join(dir, "..", "USER.md"), []byte("private"), 0o600))
	w.must(os.Symlink(".env", filepath.Join(dir, "plain.txt")))
	w.start().w.ask(message{From: owner, Text: "hi"})
	for name, why := range map[string]string{".env": "holds keys", "plain.txt": "holds keys", "../USER.md": "outside the workspace", "none.txt": "none.txt"} {
		w.replies[name] = llmtest.Calling("message", `{"to": "telegram:1001", "files": ["`+name+`"]}`)
		w.expect(w.ask(message{From: owner, Text: name}).Text, why)
	}
	same(w, "uploads", len(w.tg.Calls("sendDocument")), 0)
}
