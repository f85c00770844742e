package mailbox_test

import (
	"fmt"
	"strings"
	"testing"

	"chela/internal/mailbox"
	"chela/internal/mailbox/mailtest"
)

func TestThePasswordGoesOnlyOverTLSToTheServerThatWasNamed(t *testing.T) {
	s := mailtest.Start(t, "127.0.0.1:1")
	t.Setenv("SSL_CERT_FILE", s.Cert)
	mailbox.NothingIsLoopback(t)
	misnamed := strings.NewReplacer("127.0.0.1", "localhost").Replace
	for _, c := range []struct{ imap, smtp, want string }{
		{s.IMAP, s.Submission, "<nil>"}, {"imaps://" + s.IMAPS, "smtps://" + s.SMTPS, "<nil>"},
		{misnamed(s.IMAP), misnamed(s.Submission), "certificate"}, {"imaps://" + misnamed(s.IMAPS), "smtps://" + misnamed(s.SMTPS), "certificate"},
	} {
		a := s.Account("me@example.org")
		a.IMAP, a.SMTP = c.imap, c.smtp
		_, opened := a.Open(t.Context(), nil)
		for _, err := range []error{opened, a.Send(t.Context(), []string{a.Address}, []byte("\r\nhello\r\n"))} {
			if !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%v: %v", c, err)
			}
		}
	}
	if err := s.Account("me@example.org").Send(t.Context(), nil, nil); !strings.Contains(fmt.Sprint(err), "TLS is required") {
		t.Errorf("a server with no STARTTLS gave %v", err)
	}
}
