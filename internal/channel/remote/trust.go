package remote

import (
	"errors"
	"net/url"
	"strings"

	"chela/internal/channel"
)

// Owns reports whether an address may be given the credentials: it is on Base's own host, or within domain and encrypted.
func (a API) Owns(address, domain string) bool {
	u, err := url.Parse(address)
	base, baseErr := url.Parse(a.Base)
	if err != nil || baseErr != nil {
		return false
	}
	secure := u.Scheme == "https" || u.Scheme == "wss"
	return u.Host == base.Host && (secure || base.Scheme == "http") || secure && strings.HasSuffix("."+u.Host, "."+domain)
}

// Final reports whether the same call would be refused again.
func Final(err error) bool {
	refusal, ok := errors.AsType[*channel.Refusal](err)
	return ok && refusal.Permanent
}
