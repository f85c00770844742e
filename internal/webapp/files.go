// Package webapp serves the web app, and keeps the devices that are signed in to it.
package webapp

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strings"

	"chela/web"
)

const (
	appPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; frame-src 'self'; " +
		"manifest-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
	// The frame shows what the agent made. It has no origin, so no cookie or storage, and can load nothing.
	framePolicy = "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; " +
		"img-src data: blob:; font-src data:; media-src data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)

// Patterns are those that Files serves. They need no sign-in, as they hold nothing of anyone's.
func Patterns() []string { return []string{"GET /{$}", "GET /app/", "GET /sw.js"} }

// Files serves the built app.
func Files(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	if name == "" {
		name = "index.html"
	}
	data, err := fs.ReadFile(web.Files, "dist/"+name+".gz")
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header, kind := w.Header(), mime.TypeByExtension(path.Ext(name))
	if path.Ext(name) == ".js" { // Windows's registry often says otherwise
		kind = "text/javascript; charset=utf-8"
	}
	header.Set("Content-Type", kind)
	header.Set("Content-Security-Policy", map[bool]string{false: appPolicy, true: framePolicy}[name == "app/frame.html"])
	header.Set("Cache-Control", map[bool]string{false: "no-cache", true: "public, max-age=31536000, immutable"}[strings.HasPrefix(name, "app/built/")])
	header.Set("Permissions-Policy", "microphone=(self), camera=(), geolocation=()")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-DNS-Prefetch-Control", "off")
	header.Set("Vary", "Accept-Encoding")
	var body io.Reader = bytes.NewReader(data)
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		header.Set("Content-Encoding", "gzip")
	} else if body, err = gzip.NewReader(body); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = io.Copy(w, body) // it fails only if the browser has gone
}
