package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
)

// HealthPath answers a plain GET with 200 or 503, for probes that do not speak gRPC.
const HealthPath = "/healthz"

// RequireToken refuses requests that lack the bearer token, unless it is empty.
// Health checks need none: probes cannot always send one, and learn only yes or no.
func RequireToken(token string, next http.Handler) http.Handler {
	if token == "" {
		return next
	}
	// Comparing digests hides the token's length too.
	want := sha256.Sum256([]byte(token))
	refusals := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, sent, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(sent)))
		if isHealthCheck(r) || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="agenttx"`)
		_ = refusals.Write(w, r, fail(connect.CodeUnauthenticated, // the caller may have gone
			`the token is missing or wrong: send the node's token as "Authorization: Bearer TOKEN" (commands read AGENTTX_TOKEN)`))
	})
}

func isHealthCheck(r *http.Request) bool {
	path := r.URL.EscapedPath()
	return path == HealthPath || path == "/"+grpchealth.HealthV1ServiceName+"/Check"
}
