package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/peer"
)

// Admit passes on the requests that have the bearer token, whoever sent them. If
// the token is empty, it passes on those of the node's user, root and users.
func Admit(token string, users []uint32, next http.Handler) http.Handler {
	if token == "" {
		return requireUser(users, next)
	}
	return requireToken(token, next)
}

func requireUser(users []uint32, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := peer.FromContext(r.Context()).Admit(users); err != nil {
			Refuse(w, r, connect.CodePermissionDenied, err.Error())
			return
		}
		next.ServeHTTP(w, r)
	})
}

func requireToken(token string, next http.Handler) http.Handler {
	// Comparing digests hides the token's length too.
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, sent, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(sent)))
		if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="agenttx"`)
		Refuse(w, r, connect.CodeUnauthenticated, `the token is missing or wrong: send the node's token as "Authorization: Bearer TOKEN" (commands read AGENTTX_TOKEN)`)
	})
}

var refusals = connect.NewErrorWriter()

// Refuse answers a request with an error, in the protocol that it came in.
func Refuse(w http.ResponseWriter, r *http.Request, code connect.Code, message string) {
	_ = refusals.Write(w, r, fail(code, "%s", message)) // the caller may have gone
}
