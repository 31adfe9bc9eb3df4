// Package loopback keeps web pages on other sites away from servers that trust
// whoever is on this machine.
package loopback

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// IsLoopback reports whether hostport, with or without its port, is localhost
// or a loopback IP address. It looks no name up: a name that resolves to
// loopback today is how DNS rebinding works.
func IsLoopback(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return strings.EqualFold(host, "localhost")
	}
	return ip.IsLoopback()
}

// Guard answers 403 to a request whose Host or Origin is not loopback, and
// passes the others to next.
func Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !IsLoopback(r.Host) {
			http.Error(w, "the Host header is not loopback: use 127.0.0.1 or localhost", http.StatusForbidden)
			return
		}
		for _, origin := range r.Header.Values("Origin") {
			if u, err := url.Parse(origin); err != nil || !IsLoopback(u.Host) {
				http.Error(w, "the Origin header is not loopback: pages on other sites may not call this server", http.StatusForbidden)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
