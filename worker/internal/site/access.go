package site

import (
	"errors"
	"net/http"

	"github.com/agenttx-go/agenttx/worker/internal/gateway"
)

var sameSite = http.NewCrossOriginProtection()

// Admit passes on the requests that the API would, unless another site has sent a form.
// A token may come as the password of HTTP Basic. The API itself must never take that,
// since a browser adds it to requests unasked.
func Admit(access gateway.Access, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		protect(w.Header())
		if sameSite.Check(r) != nil {
			showProblem(w, http.StatusForbidden, errors.New("another site has sent this request, so nothing was done"))
			return
		}
		_, sent, isBasic := r.BasicAuth()
		if !isBasic {
			sent = gateway.Bearer(r)
		}
		switch refusal := access.Check(r.Context(), sent); {
		case refusal == nil:
			next.ServeHTTP(w, r)
		case access.Token == "" && access.ApproverToken == "":
			showProblem(w, http.StatusForbidden, refusal)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="agenttx", charset="UTF-8"`)
			showProblem(w, http.StatusUnauthorized, errors.New("sign in with any name, and with the node's token or its approver token as the password"))
		}
	})
}

func protect(header http.Header) {
	header.Set("Content-Security-Policy", "default-src 'none'; style-src '"+styleHash()+"'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	// With no-referrer, our own forms would come with the Origin "null", which is refused.
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}
