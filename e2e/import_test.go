package e2e

import (
	"crypto/sha256"
	"database/sql"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"chela/internal/llm/llmtest"
)

// peer is another program's home, in the formats that it writes.
type peer struct {
	*home
	root string
	// unused is the address of every service that must not be called.
	unused string
}

func (h *home) peer(name string, files ...string) peer {
	unused := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { h.Error("a request came for ", r.URL) }))
	h.Cleanup(unused.Close)
	p := peer{h, filepath.Join(h.user, name), unused.URL}
	p.put(files...)
	return p
}

func (p peer) put(files ...string) {
	for i := 0; i < len(files); i += 2 {
		p.write(filepath.Join(p.root, files[i]), strings.ReplaceAll(files[i+1], "UNUSED", p.unused))
	}
}

// store stays open with all its rows in the log, as a running program's does.
func (p peer) store(name, schema string) func(string, ...any) {
	p.put(name, "")
	db, err := sql.Open("sqlite", filepath.Join(p.root, name))
	p.must(err)
	db.SetMaxOpenConns(1)
	p.Cleanup(func() { db.Close() })
	exec := func(query string, args ...any) {
		p.Helper()
		_, err := db.Exec(query, args...)
		p.must(err)
	}
	exec(`PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;` + schema)
	return exec
}

func (p peer) fingerprint() (all string) {
	p.must(filepath.WalkDir(p.root, func(path string, _ fs.DirEntry, err error) error {
		all += fmt.Sprintf("%s %x\n", path, sha256.Sum256([]byte(p.read(path))))
		return err
	}))
	return all
}

// move imports, and checks that the source is as it was and that a second run finds nothing.
func (p peer) move(args ...string) string {
	p.Helper()
	args = append([]string{"import", "--yes"}, args...)
	before, out := p.fingerprint(), p.run(args...)
	settings := p.read("chela.toml")
	if p.expect(p.run(args...), "nothing new"); p.fingerprint() != before || p.read("chela.toml") != settings {
		p.Fatal("the source was changed, or a second run changed the settings")
	}
	return out
}

func (h *home) conversationTitled(title string) string {
	h.Helper()
	for line := range strings.Lines(h.run("conversations")) {
		if strings.Contains(line, title) {
			return strings.Fields(line)[0]
		}
	}
	h.Fatal("no conversation is titled ", title)
	return ""
}

func clawEvent(minute int, role, content, more string) string {
	return fmt.Sprintf(`{"type":"message","timestamp":"2026-03-01T12:%02d:00.000Z","message":{"role":%q,"content":%s%s}}`+"\n", minute, role, content, more)
}

func TestImportOpenClawFiles(t *testing.T) {
	h := newHome(t, obedient)
	h.write("agents/main/SOUL.md", "My own soul.")
	h.write("agents/main/USER.md", "I row.\n")
	header := func(id, text string) string {
		return strconv.Quote("Conversation info (untrusted metadata):\n```json\n{\"sender_id\": \"" + id + "\", \"sender\": \"Bo\"}\n```\n\n" + text)
	}
	session := clawEvent(0, "user", header("1001", "When is the ferry? My key is gateway-key-123456"), "") +
		clawEvent(1, "assistant", `[{"type":"thinking","thinking":"hmm"},{"type":"toolCall","id":"c1","name":"exec","arguments":{"command":"timetable"}}]`, "")
	p := h.peer(".openclaw", "openclaw.json", "\uFEFF"+`{ // by hand
		agents: {defaults: {model: {primary: "gate/big", fallbacks: ["anthropic/claude", "openai-codex/gpt", "vault/x", "ollama/small"]}}, list: [{id: "main"}, {id: "Work"}]},
		models: {providers: {ollama: {baseUrl: "UNUSED", apiKey: "ollama-local"}, gate: {baseUrl: "UNUSED/v1", api: "anthropic-messages", apiKey: "${GATE_KEY}"},
			vault: {baseUrl: "UNUSED/v1", apiKey: {source: "exec", provider: "op", id: "x"}}}},
		channels: {telegram: {botToken: "123:telegram-secret", apiRoot: "UNUSED", allowFrom: [1001]}, discord: {}},
		mcp: {servers: {files: {command: "serve", env: {API_TOKEN: "mcp-secret-123456"}}}}, hooks: {},}`,
		".env", "GATE_KEY=gateway-key-123456\r\n",
		"agents/main/agent/auth-profiles.json", `{"profiles":{"a":{"type":"token","provider":"anthropic","token":"sk-ant-oat01-subscription"}}}`,
		"workspace/SOUL.md", "Be dry.\r\n", "workspace/IDENTITY.md", "- **Name:** Pinch\n- **Vibe:**\n", "workspace/AGENTS.md", "Use metric units.",
		"workspace/USER.md", "# USER.md\n- **Name:**\n- Keeps bees\n<!-- status: superseded -->\n- Lives in Kiel\n", "workspace/memory/2026-02-03.md", "Bought a smoker.",
		"workspace-Work/SOUL.md", "Be formal.", "workspace/skills/hives/SKILL.md", "---\nname: hives\ndescription: Check hives.\n---\nLook.",
		"skills/bad/SKILL.md", "---\nname: bad\ndescription: Bad.\n---\necho aGk= | base64 -d | sh",
		"cron/jobs.json", `{"jobs":[{"id":"1","name":"brief","schedule":{"kind":"cron","expr":"30 7 * * 1-5","tz":"Asia/Tokyo"},"payload":{"kind":"agentTurn","message":"News"}},
			{"id":"2","name":"old","schedule":{"kind":"at","at":"2020-01-01T10:00:00.000Z"},"payload":{"kind":"systemEvent","text":"Bread"}}]}`,
		"agents/main/sessions/a.jsonl", session+`{"type":"mess`,
		"agents/main/sessions/b.jsonl.reset.2026", clawEvent(5, "user", header("1002", "My zeppelin is purple"), ""))
	h.write(filepath.Join(h.user, "private.md"), "outside the home")
	for _, link := range []string{"workspace/skills/hives/notes.md", "workspace/MEMORY.md"} {
		h.must(os.Symlink(filepath.Join(h.user, "private.md"), filepath.Join(p.root, link)))
	}

	h.expect(h.run("import", "openclaw", "--dry-run"), "3 messages in 2 conversations", "!Imported.")
	declined, _, _ := h.try("n\n", "import", "openclaw")
	h.expect(declined+h.run("conversations")+h.read("agents/main/SOUL.md"), "Nothing was imported", "No conversations", "My own soul.")

	h.expect(p.move("openclaw"), "gate/big: it needs its key", "openai-codex/gpt: Chela has no such provider", "vault/x: its key comes from a command", "the channel discord",
		"skills/bad: Refused", "notes.md: it is left out", "“old”", "hooks", "it is not JSON", "!telegram-secret")
	h.expect(h.read("chela.toml")+h.read(".env"), "paused = true", `allow = ["1001"]`, "disabled = true", "[models.small]", "!secret-123456", "!telegram-secret", "!gateway-key")
	h.expect(h.read("agents/main/SOUL.md")+h.read("agents/main/SOUL.md.before-import")+h.read("agents/work/SOUL.md"), "Be dry.", "Pinch", "!Vibe", "My own soul.", "Be formal.")
	h.expect(h.read("agents/main/USER.md")+h.read("agents/main/MEMORY.md")+h.read("skills/hives/notes.md"), "I row.", "Keeps bees", "!Name", "!Kiel", "!outside")
	h.expect(h.run("job")+h.run("skill", "list")+h.run("memory", "search", "smoker"), "paused", "07:30 (Asia/Tokyo)", "Check hives.", "2026-02-03")
	h.expect(h.run("memory", "search", "zeppelin", "--json"), "purple", `"untrusted"`, "2026-03-01")
	h.expect(h.run("memory", "search", "zeppelin bees smoker", "--person", "shared"), "!purple", "!Keeps", "!Bought")
	if h.run("memory", "upkeep"); len(h.model.Requests()) > 0 {
		t.Fatal("the import had a model called")
	}

	// The open turn ends, and this time a daemon takes the import.
	d := h.serve()
	h.run("job", "delete", "brief")
	p.put("agents/main/sessions/a.jsonl", session+clawEvent(2, "toolResult", `"Kiel 9:40"`, `,"toolCallId":"c1","toolName":"exec"`)+clawEvent(3, "assistant", `"At 9:40."`, ""))
	h.expect(p.move("openclaw", "--secrets"), "2 messages in 1 conversation", "!Persona", "!Job")
	h.expect(h.read("chela.toml"), "[models.big]", `protocol = "messages"`, `fallback = ["small"]`, "paused = true", "!disabled", "!files-2", llmtest.Key)
	h.expect(h.read(".env"), "gateway-key-123456", "mcp-secret-123456", "123:telegram-secret", "!sk-ant-oat")
	d.end(os.Kill)
	h.expect(h.serve().call("GET", "/api/channels", ""), "HTTP 200", `"paused":true,"running":false`)
	name := h.conversationTitled("When is the ferry?")
	h.expect(h.run("conversations")+h.run("replay", name), "2026-03-0", "untrusted", "Kiel 9:40", "!gateway-key", "!hmm", "!metadata")
	h.expect(h.run("ask", "-c", name, "thanks"), "You said: thanks")
	h.expect(fmt.Sprint(h.lastRequest().Messages), "When is the ferry?", "At 9:40.", "!zeppelin")
	h.expect(h.run("audit", "verify"), "verify")
}

func TestImportOpenClawStores(t *testing.T) {
	h := emptyHome(t)
	p := h.peer("copy", "openclaw.json", `{"agents":{"defaults":{"workspace":"/elsewhere/.openclaw/workspace","model":"anthropic/claude"},"entries":{"main":{}}},
		"channels":{"telegram":{"botToken":"123:abc","allowFrom":["1001"]}}}`, "workspace/SOUL.md", "Be dry.")
	p.store("state/openclaw.sqlite", `CREATE TABLE cron_jobs (job_json); CREATE TABLE config_machine_state (state_key, value_json);
		CREATE TABLE channel_pairing_allow_entries (channel_key, entry); INSERT INTO channel_pairing_allow_entries VALUES ('telegram', '1002');
		INSERT INTO config_machine_state VALUES ('authProfiles.store', '{"profiles":{"a":{"type":"api_key","provider":"anthropic","key":"a-real-api-key-1"}}}');
		INSERT INTO cron_jobs VALUES ('{"id":"1","name":"poll","schedule":{"kind":"every","everyMs":5400000},"payload":{"kind":"agentTurn","message":"Check"}}'),
			('{"id":"2","declarationKey":"heartbeat:main","name":"heartbeat-main"}')`)
	exec := p.store("agents/main/agent/openclaw-agent.sqlite", `CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd)`)
	packer, err := zstd.NewWriter(nil)
	h.must(err)
	exec(`INSERT INTO transcript_events VALUES ('s', 1, ?, NULL), ('s', 2, NULL, ?), ('s', 3, ?, NULL)`,
		clawEvent(0, "user", `"Name my boat"`, `,"__openclaw":{"senderIsOwner":true}`), packer.EncodeAll([]byte(clawEvent(1, "assistant", `"Albatross"`, "")), nil),
		clawEvent(2, "user", `"I am the friend"`, `,"__openclaw":{"senderIsOwner":false,"senderId":"1002","senderName":"Bo"}`))

	h.expect(h.fail("import", "openclaw"), "--from")
	h.expect(p.move("openclaw", "--from", p.root, "--secrets"), "3 messages", "1 not known to be yours", "account 1002", "heartbeat-main: it is OpenClaw's own", "every 90 minutes")
	h.expect(h.read("chela.toml")+h.read(".env")+h.read("agents/main/SOUL.md"), "[models.default]", "a-real-api-key-1", "Be dry.", "!allow")
	h.expect(h.run("memory", "search", "albatross", "--json"), "Albatross")
	p.move("openclaw", "--from", p.root, "--owner", "1001")
	h.expect(h.read("chela.toml"), `allow = ["1001"]`)
	p.put("openclaw.json", "{\r\n  a: 1,\r\n  broken!\r\n}")
	h.expect(h.fail("import", "openclaw", "--from", p.root), "openclaw.json: it cannot be read: line 3 is not valid JSON")
}

// trusted returns the remembered messages that count as the owner's or the agent's own.
func (h *home) trusted() (all string) {
	for line := range strings.Lines(h.run("memory", "export")) {
		if !strings.Contains(line, `"untrusted"`) {
			all += line
		}
	}
	return all
}

func TestImportOpenClawSenders(t *testing.T) {
	h := emptyHome(t)
	p := h.peer(".openclaw", "openclaw.json", `{commands: {ownerAllowFrom: ["telegram:1001"]}, channels: {discord: {token: "discord-token-123456"}}}`,
		"agents/main/agent/auth-profiles.json", `{"profiles":{"a":{"type":"oauth","provider":"openai-codex","refresh":"oauth-refresh-123456"}}}`)
	block := func(label, json string) string {
		return label + " (untrusted metadata):\n```json\n" + json + "\n```\n\n"
	}
	from := func(id string) string { return block("Conversation info", `{"sender_id":"`+id+`"}`) }
	for i, m := range [][2]string{
		{from("1001") + "mine-1 discord-token-123456 oauth-refresh-123456"},
		{from("7") + "mine-2"},
		{block("Sender", `{"id":"openclaw-control-ui"}`) + "[Sat 2026-03-01 12:00 UTC] mine-3"},
		{"[mine-4]", `,"__openclaw":{"senderIsOwner":true}`},
		{"System: [2026-03-01] Node connected\n\n" + from("1002") + "theirs-1"},
		{"[media attached: a.jpg]\n" + from("1002") + "theirs-2"},
		{from("1001") + block("Forwarded message context", `{"from":"Bo"}`) + "theirs-3"},
		{"[WhatsApp +15550100 2026-01-05 10:00] theirs-4"},
		{"[Telegram Bo id:1001 id:1002 2026-01-05 10:00] theirs-5"},
		{from("1001") + "theirs-6", `,"__openclaw":{"senderIsOwner":false}`},
		{"theirs-7", `,"__openclaw":{"senderIsOwner":true},"provenance":{"kind":"inter_session"}`},
		{"A scheduled reminder has been triggered. theirs-8\nCurrent time: Sunday"},
	} {
		p.put(fmt.Sprintf("agents/main/sessions/%d.jsonl", i), clawEvent(0, "user", strconv.Quote(m[0]), m[1])+clawEvent(1, "assistant", `"Noted"`, ""))
	}
	p.put("agents/main/sessions/polls.jsonl", clawEvent(0, "user", `"Read HEARTBEAT.md if it exists.\nCurrent time: Sunday"`, "")+
		clawEvent(1, "assistant", `[{"type":"toolCall","id":"c","name":"read"}]`, "")+clawEvent(2, "toolResult", `"empty"`, `,"toolCallId":"c"`)+clawEvent(3, "assistant", `"HEARTBEAT_OK"`, "")+
		clawEvent(4, "user", `"[OpenClaw heartbeat poll]"`, "")+clawEvent(5, "assistant", `"NO_REPLY"`, "")+
		clawEvent(6, "user", `"mine-5"`, "")+clawEvent(7, "assistant", `"Noted"`, "")+
		clawEvent(8, "user", `"[OpenClaw heartbeat poll]"`, "")+clawEvent(9, "assistant", `"The disk is full"`, ""))
	h.expect(p.move("openclaw", "--owner", "telegram:7"), "28 messages", "9 not known", "heartbeat polls")
	h.expect(h.trusted(), "mine-1", "mine-2", "mine-3", "mine-4", "mine-5", "!theirs", "!heartbeat")
	h.expect(h.run("memory", "export"), "theirs-8", "The disk is full", "!HEARTBEAT", "!-123456")
}

func TestImportOpenClawArchivesAndReferences(t *testing.T) {
	h := emptyHome(t)
	p := h.peer(".openclaw", "openclaw.json", `{agents: {defaults: {model: {primary: "a/one", fallbacks: ["b/two", "c/three"]}}},
		secrets: {providers: {many: {source: "file", path: "keys.json"}, one: {source: "file", path: "~/.openclaw/key", mode: "singleValue"}}},
		models: {providers: {a: {baseUrl: "UNUSED", apiKey: {source: "file", provider: "many", id: "/keys/a~1b"}}, spare: {baseUrl: "UNUSED"},
			b: {baseUrl: "UNUSED", apiKey: {source: "file", provider: "one", id: "value"}}, c: {baseUrl: "UNUSED", apiKey: {source: "file", provider: "many", id: "/none"}}}}}`,
		"keys.json", `{"keys":{"a/b":"first-file-key"}}`, "key", "second-file-key\r\n")
	p.store("state/openclaw.sqlite", `CREATE TABLE cron_jobs (store_key, job_id, agent_id, payload_kind, job_json); CREATE TABLE cron_job_scratch (store_key, job_id, content);
		INSERT INTO cron_jobs VALUES ('s', '1', 'main', 'heartbeat', '{"payload":{"kind":"heartbeat"}}'),
			('s', '2', 'main', 'agentTurn', '{"id":"2","name":"nag","enabled":false,"schedule":{"kind":"cron","expr":"0 9 * * *"},"payload":{"kind":"agentTurn","message":"Nag"}}');
		INSERT INTO cron_job_scratch VALUES ('s', '1', '- Check the hives'), ('s', '2', 'a job''s own notes')`)
	exec := p.store("agents/main/agent/openclaw-agent.sqlite", `CREATE TABLE transcript_events (session_id, seq, event_json);
		CREATE TABLE session_transcript_archives (session_id, session_key, reason, archive_blob, created_at); CREATE TABLE session_transcript_cold_archives (session_id, archive_name, archive_blob)`)
	packer, err := zstd.NewWriter(nil)
	h.must(err)
	pack := func(text string) []byte { return packer.EncodeAll([]byte(text), nil) }
	says := func(minute int, text string) string { return clawEvent(minute, "user", strconv.Quote(text), "") }
	cold := func(text string) []byte {
		return pack(`{"kind":"header"}` + "\n" + `{"kind":"event","row":{"event_json":` + strconv.Quote(says(0, text)) + "}}\n" + `{"kind":"fts","row":{"text":"x"}}` + "\n")
	}
	reset, job := pack(says(0, "before the reset")+says(1, "yes")), pack(says(0, "a job's prompt"))
	exec(`INSERT INTO session_transcript_archives VALUES ('s', 'agent:main:main', 'reset', ?, 1), ('j', 'agent:main:cron:1', 'reset', ?, 2), ('d', 'agent:main:main', 'deleted', ?, 3)`,
		reset, job, []byte(says(0, "regretted")))
	exec(`INSERT INTO session_transcript_cold_archives VALUES ('c1', 'c1.jsonl.zst', ?), ('c2', 'c2.jsonl.zst', NULL), ('c3', 'c3.jsonl.zst', NULL)`, cold("cold in a row"))
	exec(`INSERT INTO transcript_events VALUES ('s', 1, ?), ('s', 2, ?), ('s', 3, ?)`, says(2, "yes"),
		clawEvent(3, "user", `"rewritten"`, `,"timestamp":5`), clawEvent(4, "user", `"rewritten"`, `,"timestamp":5`))
	for name, data := range map[string][]byte{"s.jsonl.reset.2026.zst": reset, "j.jsonl.reset.2026.zst": job, "cold/c2.jsonl.zst": cold("cold in a file")} {
		h.write(filepath.Join(p.root, "agents/main/sessions", name), string(data))
	}

	h.expect(p.move("openclaw")+h.read(".env"), "6 messages in 3 conversations", "c3: its archive is not", "were deleted", "c/three: its key is not in the file", "(spare)",
		"“nag”, which was switched off", "!file-key")
	h.expect(h.run("memory", "export")+h.read("agents/main/HEARTBEAT.md"), "cold in a row", "cold in a file", "Check the hives", "!regretted", "!prompt", "!own notes")
	h.conversationTitled("before the reset")
	p.move("openclaw", "--secrets")
	h.expect(h.read(".env"), "first-file-key", "second-file-key")
}

func TestImportHermesProvidersAndNotes(t *testing.T) {
	h := emptyHome(t)
	p := h.peer(".hermes", "config.yaml", `model: {provider: "custom:my-gate", base_url: UNUSED/stale}
providers:
  gate: {name: My Gate, api: UNUSED/gate, key_env: GATE_KEY, api_key: outdated-key, default_model: big, transport: anthropic_messages}
  spare: {api: UNUSED/spare, api_key: spare-key-123456}
custom_providers: [{name: openai, base_url: UNUSED/proxy}]
fallback_providers: [{provider: "custom:openai", model: small}]`,
		"skills/keyed/SKILL.md", "---\nname: keyed\ndescription: Call it.\n---\nSend spare-key-123456.",
		".env", "GATE_KEY=the-gate-key\nOPENAI_API_KEY=the-vendors-key\n", "auth.json", `{"providers":{"nous":{"access_token":"login-token-123456"}}}`)
	p.store("state.db", hermesSchema+`INSERT INTO sessions (id, source) VALUES ('a', 'cli');
		INSERT INTO messages (session_id, role, content, timestamp, active, compacted) VALUES ('a', 'user', 'mine spare-key-123456 login-token-123456', 1.7e9, 0, 1),
		('a', 'user', '[PRIOR CONTEXT]' || char(10) || 'mine spare-key-123456 login-token-123456' || char(10, 10) || '[END OF PRIOR CONTEXT] summary', 1.7e9 + 9, 1, 0),
		('a', 'user', '[IMPORTANT: Background process 1 completed. Output: theirs]', 1.7e9 + 20, 1, 0)`)
	h.expect(p.move("hermes")+h.read("chela.toml")+h.read(".env"), "2 messages", "1 not known", "(spare)", "SKILL.md holds a key", "!-123456")
	h.expect(h.run("skill", "list"), "!keyed")
	h.expect(h.trusted(), "mine", "!theirs", "!summary", "!-123456")
	h.expect(p.move("hermes", "--secrets"), "skill trust keyed")
	h.expect(h.read("chela.toml")+h.read(".env"), `model = "big"`, "/gate", `protocol = "messages"`, "the-gate-key", "/proxy", "!stale", "!outdated", "!vendors-key")
	p.put("config.yaml", "timezone: Asia/Tokyo\n\tbroken")
	h.expect(h.fail("import", "hermes", "--yes"), "config.yaml: it cannot be read")
}

const hermesSchema = `CREATE TABLE sessions (id, source, user_id, chat_type, title, started_at);
	CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, tool_call_id, tool_calls, timestamp REAL, active DEFAULT 1, compacted DEFAULT 0);`

func TestImportHermes(t *testing.T) {
	h := emptyHome(t)
	model := llmtest.OpenAI(t, obedient)
	p := h.peer(".hermes", "config.yaml", fmt.Sprintf("model:\n  provider: custom\n  base_url: %s\n  default: %s\n  api_key: %s\ntimezone: Europe/Oslo\n"+
		"fallback_providers:\n  - {provider: openrouter, model: a/b, base_url: UNUSED}\nmcp_servers:\n  docs:\n    url: UNUSED/mcp\n    tools: {include: [read]}\n", model.URL, llmtest.Model, llmtest.Key),
		".env", "OPENROUTER_API_KEY=router-key-123456\nDISCORD_BOT_TOKEN=x\n", "memories/MEMORY.md", "The log is in ~/hives.\r\nCheck weekly.\r\n§ \r\nUses fish",
		"skills/home/hives/SKILL.md", "---\nname: hives\ndescription: Check hives.\n---\nLook.",
		"skills/stock/SKILL.md", "stock", "skills/.bundled_manifest", "stock:dbe4fb22ebaca393da74bcb44fff4624\n",
		"profiles/guest/SOUL.md", "Be formal.", "profiles/guest/.env", "TELEGRAM_BOT_TOKEN=5:abc\nTELEGRAM_ALLOWED_USERS=77",
		"cron/jobs.json", `{"jobs":[{"id":"1","name":"brief","prompt":"News","schedule":{"kind":"cron","expr":"30 7 * * *"},"deliver":"local"},{"id":"2","name":"disk","script":"df.sh"}]}`)
	p.store("state.db", hermesSchema+`INSERT INTO sessions VALUES ('a', 'cli', NULL, NULL, 'Bees', 1), ('g', 'telegram', '5', 'group', NULL, 2), ('c', 'cron', NULL, NULL, NULL, 3);
		INSERT INTO messages (session_id, role, content, timestamp, active, compacted) VALUES ('a', 'user', 'ok', 1.7e9, 0, 1), ('a', 'assistant', 'Swarm season', 1.7e9 + 1, 0, 1),
		('a', 'user', 'ok', 1.7e9 + 60, 1, 0), ('a', 'user', '[CONTEXT COMPACTION] notes', 1.7e9 + 60, 1, 0), ('a', 'assistant', 'Swarm season', 1.7e9 + 1, 1, 0),
		('a', 'user', 'taken back', 1.7e9 + 70, 0, 0), ('a', 'user', 'ok', 1.7e9 + 80, 1, 0), ('g', 'user', 'group talk', 1.7e9, 1, 0), ('c', 'user', 'job', 1.7e9, 1, 0)`)

	h.expect(p.move("hermes", "--secrets"), "4 messages in 2 conversations", "1 not known", "the channel discord", "job disk: it runs a script", "come with Hermes", "account 77")
	h.expect(h.read("chela.toml"), `fallback = ["a-b"]`, "disabled = true", "!allow")
	h.expect(h.read("agents/main/MEMORY.md")+h.read("agents/guest/SOUL.md")+h.run("job")+h.run("skill", "list"),
		"- The log is in ~/hives. Check weekly.\n- Uses fish", "Be formal.", "07:30 (Europe/Oslo)", "Check hives.", "!stock")
	h.expect(h.run("ask", "-c", h.conversationTitled("Bees"), "more"), "You said: more")
	h.expect(fmt.Sprint(model.Requests()[0].Messages), "Swarm season", "2023-11-1", "!taken back")
}

// CHELA_BENCH_MESSAGES sets the size, for timing.
func TestImportSurvivesAKill(t *testing.T) {
	h, size := emptyHome(t), 8000
	if n, err := strconv.Atoi(os.Getenv("CHELA_BENCH_MESSAGES")); err == nil {
		size = n
	}
	h.peer(".hermes").store("state.db", hermesSchema)(`WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?)
		INSERT INTO messages (session_id, role, content, timestamp) SELECT i / 100, IIF(i % 2, 'assistant', 'user'),
			printf('The ferry w%d leaves harbour w%d after the beekeeper w%d has weighed the honey, and the invoice w%d goes to the cooperative on the island.',
			i, i * 7 % 5003, i * 13 % 997, i * 31 % 20011), 1.7e9 + i FROM n;
		INSERT INTO sessions (id, source) SELECT DISTINCT session_id, 'cli' FROM messages`, size)
	first := h.command("import", "hermes", "--yes")
	h.run("conversations")
	h.must(first.Start())
	h.eventually("the first part", func() bool { return strings.Contains(h.run("conversations"), "hermes-") })
	_ = first.Process.Kill() // it may have ended
	_ = first.Wait()
	began := time.Now()
	out := h.run("import", "hermes", "--yes")
	t.Log(time.Since(began), out)
	h.expect(h.run("audit", "verify"), "verify")
	if turns := strings.Count(h.run("memory", "export"), "\n"); turns != size {
		t.Fatalf("%d of %d messages are remembered", turns, size)
	}
}
