package e2e

import (
	"os"
	"strings"
	"testing"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/llm/llmtest"
)

func TestTheDoctorNamesWhatIsWrong(t *testing.T) {
	h := newHome(t, obedient)
	h.needSandbox()
	h.telegram(1)
	doctor := func(args ...string) string {
		stdout, _, code := h.try("", append([]string{"doctor"}, args...)...)
		return strings.Join(strings.Fields(stdout), " ") + map[int]string{0: " PASSED", 1: " FAILED"}[code]
	}
	h.must(os.Chmod(h.path("."), 0o777))
	h.expect(doctor(), "Permissions problem", "FAILED")
	h.expect(doctor("--fix"), "is now closed", "Model default ok", "Bot telegram ok @"+telegramtest.Username, "Store ok", "PASSED")

	h.env = append(h.env, "PATH="+t.TempDir())
	h.expect(doctor(), " absent ", "To get it", "PASSED")

	good := h.read("chela.toml")
	h.write("chela.toml", strings.NewReplacer(llmtest.Key, "sk-revoked-0123456789", telegramtest.Token, "7001:revoked-0123456789").Replace(good))
	h.expect(doctor(), "Model default problem", "Bot telegram problem", "!revoked-0123456789", "FAILED")
	h.write("chela.toml", good+"tokn = 1\n")
	h.expect(doctor(), "Settings problem", `did you mean "token"`, "FAILED")
	h.write("chela.toml", good)
	h.write("chela.db", "not a database, but long enough to be read as one")
	h.expect(doctor(), "Store problem", "FAILED")
}
