package server

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// Protect admits only requests that carry the owner's token, call the server by a name
// that is its own (against DNS rebinding), and do not come from another site's page.
// Doors are reached without the token too, and then see a Stranger. admit serves the requests of browsers that are signed in.
func Protect(next http.Handler, hosts func() []string, token string, doors map[string]http.Handler, admit func(http.ResponseWriter, *http.Request, http.Handler) bool) http.Handler {
	open := http.NewServeMux() // of its own, so that no spelling of a path leads a stranger to any other route
	for pattern, door := range doors {
		open.Handle(pattern, door)
	}
	isDoor := func(r *http.Request) bool {
		_, pattern := open.Handler(r)
		return pattern != ""
	}
	listed := func(name string) bool {
		return slices.ContainsFunc(hosts(), func(host string) bool { return strings.EqualFold(host, name) })
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		host := (&url.URL{Host: r.Host}).Hostname()
		origin, err := url.Parse(r.Header.Get("Origin"))
		stranger := r.URL.Path != "/healthz" && !authorized(r, token)
		switch {
		case r.Method == http.MethodPost && path.Dir(r.URL.EscapedPath()) == "/webhook": // its signature proves more than a name or a token could
			next.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, "/webhook/") && isDoor(r):
			http.MaxBytesHandler(open, MaxBody).ServeHTTP(w, r)
		case net.ParseIP(host) == nil && !strings.EqualFold(host, "localhost") && !listed(host):
			Refuse(w, r, http.StatusForbidden, "This host name is not allowed. Add it to hosts under [server] in chela.toml.")
		case err != nil || *origin != url.URL{} && !strings.EqualFold(origin.Host, r.Host) && !listed(origin.Hostname()):
			Refuse(w, r, http.StatusForbidden, "Requests from other sites' pages are not allowed.")
		case r.ContentLength > MaxBody:
			Refuse(w, r, http.StatusRequestEntityTooLarge, "The request is larger than 10 MB.")
		case stranger && !isDoor(r):
			if !admit(w, r, next) {
				Refuse(w, r, http.StatusUnauthorized, "Send the header \"Authorization: Bearer TOKEN\". `chela token` prints the token.")
			}
		case stranger:
			http.MaxBytesHandler(open, MaxBody).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), strangerKey{}, true)))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

type strangerKey struct{}

// Stranger reports whether a request came to a door without the owner's token.
func Stranger(r *http.Request) bool {
	return r.Context().Value(strangerKey{}) != nil || !Owns(r.Context())
}

// Bearer returns the token that a request carries, if any.
func Bearer(r *http.Request) string {
	if scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return given
	}
	return ""
}

func authorized(r *http.Request, token string) bool {
	given := Bearer(r)
	return given != "" && subtle.ConstantTimeCompare([]byte(token), []byte(given)) == 1
}

// Refuse writes an error in the form that the path's clients expect.
func Refuse(w http.ResponseWriter, r *http.Request, status int, message string) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		WriteJSON(w, status, newOpenAIError(status, message))
	} else {
		WriteJSON(w, status, huma.NewError(status, message))
	}
}

// WriteJSON answers a request.
func WriteJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
