package gateway

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/peer"
)

// Admit passes on the requests that have one of the bearer tokens, whoever sent them.
// If token is empty, it also passes on those of the node's user, root and users.
func Admit(token, approverToken string, users []uint32, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, sent, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		sent = strings.TrimSpace(sent)
		switch bearer := strings.EqualFold(scheme, "Bearer"); {
		case bearer && sameToken(sent, approverToken):
			r = r.WithContext(Presenting(r.Context(), sent))
		case token == "":
			if err := peer.FromContext(r.Context()).Admit(users); err != nil {
				Refuse(w, r, connect.CodePermissionDenied, err.Error())
				return
			}
		case !bearer || !sameToken(sent, token):
			w.Header().Set("WWW-Authenticate", `Bearer realm="agenttx"`)
			Refuse(w, r, connect.CodeUnauthenticated, `the token is missing or wrong: send the node's token as "Authorization: Bearer TOKEN" (commands read AGENTTX_TOKEN)`)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// sameToken compares digests, which hides the token's length too. No token is the empty one.
func sameToken(sent, token string) bool {
	if token == "" {
		return false
	}
	got, want := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

type presentedKey struct{}

// Presenting is the context of a caller who gives this as the approver's token.
func Presenting(ctx context.Context, token string) context.Context {
	return context.WithValue(ctx, presentedKey{}, token)
}

func presented(ctx context.Context) string {
	token, _ := ctx.Value(presentedKey{}).(string)
	return token
}

var refusals = connect.NewErrorWriter()

// Refuse answers a request with an error, in the protocol that it came in.
func Refuse(w http.ResponseWriter, r *http.Request, code connect.Code, message string) {
	_ = refusals.Write(w, r, fail(code, "%s", message)) // the caller may have gone
}
