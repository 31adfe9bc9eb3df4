package gateway

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/peer"
)

// Access is the rule for who may use a node.
type Access struct {
	Token, ApproverToken string
	Users                []uint32
}

// Check admits whoever has sent one of the tokens. If Token is empty, it also admits the node's user, root and Users.
func (a Access) Check(ctx context.Context, sent string) *connect.Error {
	if sameToken(sent, a.Token) || sameToken(sent, a.ApproverToken) {
		return nil
	} else if a.Token != "" {
		return connect.NewError(connect.CodeUnauthenticated, errors.New(`the token is missing or wrong: send the node's token as "Authorization: Bearer TOKEN" (commands read AGENTTX_TOKEN)`))
	} else if err := peer.FromContext(ctx).Admit(a.Users); err != nil {
		return connect.NewError(connect.CodePermissionDenied, err)
	}
	return nil
}

// Admit passes on the requests to the API that pass Check.
func (a Access) Admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent := Bearer(r)
		if refusal := a.Check(r.Context(), sent); refusal != nil {
			if refusal.Code() == connect.CodeUnauthenticated {
				w.Header().Set("WWW-Authenticate", `Bearer realm="agenttx"`)
			}
			Refuse(w, r, refusal.Code(), refusal.Message())
			return
		}
		if sameToken(sent, a.ApproverToken) {
			r = r.WithContext(Presenting(r.Context(), sent))
		}
		next.ServeHTTP(w, r)
	})
}

// Bearer is a request's bearer token, or empty.
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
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
