// Package mailtest runs Dovecot and Postfix in folders and on ports of their own, for tests only.
package mailtest

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"net/smtp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"chela/internal/mailbox"
)

// Server has a mailbox for every address at example.org, and relays nothing.
type Server struct {
	// Filtered is like SMTP, but passes what it takes to the filter.
	IMAP, SMTP, Filtered string
	// IMAP and Submission offer STARTTLS, and the other two speak TLS at once, with the certificate in the file Cert.
	Submission, IMAPS, SMTPS, Cert string

	dir string
}

// Account returns that of an address.
func (s *Server) Account(address string) mailbox.Account {
	return mailbox.Account{Address: address, Password: "mail-password-1", IMAP: s.IMAP, SMTP: s.SMTP}
}

// Deliver hands in a mail as another server would.
func (s *Server) Deliver(to, raw string) error {
	return smtp.SendMail(s.SMTP, nil, "sender@example.org", []string{to}, []byte(raw))
}

// Kick ends an address's IMAP connections.
func (s *Server) Kick(address string) {
	_ = exec.Command("doveadm", "-c", s.dir+"/dovecot.conf", "kick", address).Run() // it fails if there is none
}

// Renumber gives an inbox another UIDVALIDITY, and numbers its mail from 1 without the first, as a move to another server can.
func (s *Server) Renumber(address string) error {
	s.Kick(address)
	script := `doveadm -c dovecot.conf expunge -u "$0" mailbox INBOX uid 1; rm -f "mail/$0"/dovecot*; doveadm -c dovecot.conf mailbox update -u "$0" --uid-validity 7 INBOX`
	cmd := exec.Command("sh", "-ec", script, address)
	cmd.Dir = s.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// Start runs the servers until the test ends. filter is the address of an SMTP server, if Filtered is used.
func Start(t *testing.T, filter string) *Server {
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	for _, program := range []string{"/usr/lib/dovecot/imap", "/usr/lib/dovecot/lmtp", "/usr/lib/postfix/sbin/master"} {
		if _, err := os.Stat(program); err != nil || os.Getuid() != 0 {
			map[bool]func(...any){false: t.Skip, true: t.Fatal}[os.Getenv("CI") != ""]("this needs root, dovecot-imapd, dovecot-lmtpd and postfix")
		}
	}
	dir, err := os.MkdirTemp("/tmp", "mail") // which the servers' own users must be able to enter
	must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s := &Server{dir: dir, Cert: dir + "/cert.pem"}
	lender := httptest.NewTLSServer(nil) // whose certificate is for 127.0.0.1
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(err)
	must(os.WriteFile(s.Cert, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})...), 0o600))
	var taken []net.Listener
	for _, address := range []*string{&s.IMAP, &s.SMTP, &s.Filtered, &s.Submission, &s.IMAPS, &s.SMTPS} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(err)
		*address, taken = l.Addr().String(), append(taken, l)
	}
	fill := strings.NewReplacer("DIR", dir, "IMAPPORT", s.IMAP[len("127.0.0.1:"):], "IMAPSPORT", s.IMAPS[len("127.0.0.1:"):],
		"SUBMISSION", s.Submission, "SMTPS", s.SMTPS, "SMTP", s.SMTP, "FILTERED", s.Filtered, "FILTER", filter)
	for name, text := range map[string]string{"dovecot.conf": dovecot, "main.cf": mainCF, "master.cf": masterCF} {
		must(os.WriteFile(filepath.Join(dir, name), []byte(fill.Replace(text)), 0o644))
	}
	prepare := exec.Command("sh", "-ec", `chmod 755 .; touch -d yesterday *.cf; mkdir mail data queue; chown nobody mail; cd queue
		mkdir pid private public incoming active deferred defer bounce hold corrupt trace flush; chown postfix * ../data`)
	prepare.Dir = dir
	must(prepare.Run())
	for _, l := range taken {
		l.Close()
	}
	for _, cmd := range []*exec.Cmd{exec.Command("/usr/sbin/dovecot", "-F", "-c", dir+"/dovecot.conf"), exec.Command("/usr/lib/postfix/sbin/master", "-c", dir, "-e", "300")} {
		must(cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() })
	}
	for limit := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if err = s.Account("ready@example.org").Send(t.Context(), nil, nil); err == nil {
			return s
		} else if time.Now().After(limit) {
			log, _ := os.ReadFile(dir + "/log")
			must(fmt.Errorf("%w\n%.3000s", err, log))
		}
	}
}

const dovecot = `base_dir = DIR/run
state_dir = DIR/state
log_path = DIR/log
protocols = imap lmtp
listen = 127.0.0.1
ssl_cert = <DIR/cert.pem
ssl_key = <DIR/cert.pem
auth_failure_delay = 0
mail_fsync = never
mail_location = maildir:~
passdb {
  driver = static
  args = password=mail-password-1
}
userdb {
  driver = static
  args = uid=nobody gid=nogroup home=DIR/mail/%u allow_all_users=yes
}
service imap-login {
  inet_listener imap {
    port = IMAPPORT
  }
  inet_listener imaps {
    port = IMAPSPORT
  }
}
service auth {
  unix_listener DIR/auth {
    mode = 0666
  }
}
service anvil {
  unix_listener anvil-auth-penalty {
    mode = 0
  }
}
`

const mainCF = `compatibility_level = 3.6
queue_directory = DIR/queue
data_directory = DIR/data
myhostname = mail.example.org
mydestination =
alias_maps =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
in_flow_delay = 0
# It gives up if Dovecot is not yet there, and by default tries again only after a minute.
service_throttle_time = 1s
default_transport = error
virtual_mailbox_domains = example.org
virtual_transport = lmtp:unix:DIR/run/lmtp
smtpd_peername_lookup = no
smtpd_sasl_auth_enable = yes
smtpd_tls_chain_files = DIR/cert.pem
smtpd_sasl_type = dovecot
smtpd_sasl_path = DIR/auth
`

const masterCF = `SMTP inet n - n - - smtpd
FILTERED inet n - n - - smtpd -o smtpd_proxy_filter=FILTER -o smtpd_client_restrictions=permit_sasl_authenticated,reject
SUBMISSION inet n - n - - smtpd -o smtpd_tls_security_level=encrypt
SMTPS inet n - n - - smtpd -o smtpd_tls_wrappermode=yes
tlsmgr unix - - n 1000? 1 tlsmgr
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
proxymap unix - - n - - proxymap
error unix - - n - - error
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
`
