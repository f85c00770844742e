package browser

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"
)

// cookie is in the protocol's form. Its domain starts with a dot if subdomains get it too.
type cookie struct {
	Name     string  `json:"name"`
	Value    string  `json:"value"`
	Domain   string  `json:"domain"`
	Path     string  `json:"path"`
	Expires  float64 `json:"expires,omitempty"`
	Secure   bool    `json:"secure,omitempty"`
	HTTPOnly bool    `json:"httpOnly,omitempty"`
	SameSite string  `json:"sameSite,omitempty"`
}

// siteOf returns the registrable domain of a host or of a cookie's domain, which is as far as a login reaches.
func siteOf(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.Trim(host, ".[]"))
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	site, _ := publicsuffix.EffectiveTLDPlusOne(host) // a single label has none
	return cmp.Or(site, host)
}

// parseCookies reads a Netscape cookies.txt, or the JSON of browser extensions, Playwright, Puppeteer or Selenium. It leaves out what has expired.
func parseCookies(text string, now time.Time) (live []cookie, err error) {
	var all []cookie
	if start := strings.TrimSpace(text); strings.HasPrefix(start, "[") || strings.HasPrefix(start, "{") {
		all, err = parseJSON([]byte(start))
	} else {
		all, err = parseNetscape(text)
	}
	for i, c := range all {
		if _, bad := netip.ParseAddr(siteOf(c.Domain)); bad != nil && (siteOf(c.Domain) == "" || strings.ContainsAny(c.Domain, "/:\"' ")) || c.Name+c.Value == "" {
			return nil, fmt.Errorf("cookie %d needs a name and a domain, such as .example.org", i+1)
		}
		if c.Expires > 1e11 && c.Expires < 1e14 { // some write milliseconds
			c.Expires /= 1000
		}
		c.Domain, c.Path, c.Expires = strings.ToLower(c.Domain), cmp.Or(c.Path, "/"), max(c.Expires, 0)
		if c.Expires == 0 || c.Expires > float64(now.Unix()) {
			live = append(live, c)
		}
	}
	if err == nil && len(live) == 0 {
		err = errors.New("the file holds no cookie that is still valid; export it again while signed in")
	}
	return live, err
}

// scoped gives a domain its dot, or takes it away.
func scoped(domain string, subdomains bool) string {
	domain = strings.TrimPrefix(domain, ".")
	if _, err := netip.ParseAddr(domain); subdomains && err != nil {
		return "." + domain
	}
	return domain
}

func parseNetscape(text string) (all []cookie, _ error) {
	for i, row := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		row, httpOnly := strings.CutPrefix(strings.TrimSpace(row), "#HttpOnly_")
		if row == "" || row[0] == '#' {
			continue
		}
		f := strings.Split(row, "\t")
		if len(f) == 1 { // pasting turns tabs into spaces
			if f = strings.Fields(row); len(f) > 7 {
				f = append(f[:6], strings.Join(f[6:], " "))
			}
		}
		if len(f) == 6 { // an empty value
			f = append(f, "")
		}
		if len(f) != 7 {
			return nil, fmt.Errorf("line %d is no cookie: a cookies.txt has seven fields with tabs between, and JSON starts with [ or {", i+1)
		}
		for j := range f {
			f[j] = strings.TrimSpace(f[j])
		}
		subdomains, err1 := strconv.ParseBool(f[1])
		secure, err2 := strconv.ParseBool(f[3])
		expires, err3 := strconv.ParseFloat(cmp.Or(f[4], "0"), 64)
		if errors.Join(err1, err2, err3) != nil || math.IsNaN(expires-expires) {
			return nil, fmt.Errorf("line %d is no cookie: its second and fourth fields must be TRUE or FALSE, and its fifth a time in seconds", i+1)
		}
		all = append(all, cookie{Domain: scoped(f[0], subdomains), Path: f[2], Secure: secure, Expires: expires, Name: f[5], Value: f[6], HTTPOnly: httpOnly})
	}
	return all, nil
}

func parseJSON(data []byte) (all []cookie, err error) {
	var file struct {
		Cookies []struct {
			cookie
			ExpirationDate, Expiry float64
			HostOnly               *bool
		}
	}
	if data[0] == '[' {
		err = json.Unmarshal(data, &file.Cookies)
	} else {
		err = json.Unmarshal(data, &file)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("the JSON is no list of cookies: it has a %s for %q", wrong.Value, wrong.Field[strings.LastIndex(wrong.Field, ".")+1:])
	} else if err != nil {
		return nil, fmt.Errorf("the JSON is damaged: %w", err)
	}
	for _, c := range file.Cookies {
		if c.HostOnly != nil {
			c.Domain = scoped(c.Domain, !*c.HostOnly)
		}
		c.Expires = cmp.Or(c.ExpirationDate, c.Expiry, c.Expires)
		c.SameSite = map[string]string{"strict": "Strict", "lax": "Lax", "none": "None", "no_restriction": "None"}[strings.ToLower(c.SameSite)]
		all = append(all, c.cookie)
	}
	return all, nil
}
