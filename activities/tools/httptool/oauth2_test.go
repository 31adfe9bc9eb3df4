package httptool_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

const clientSecret = "s3cret/of+client"

func auth(tokenURL string) string {
	return `auth: {token_url: "` + tokenURL + `", client_id: me, client_secret: "` + clientSecret + `", scopes: [a, b], params: {audience: api}}`
}

// issuer gives out access-token-1, access-token-2 and so on.
func issuer(t *testing.T, seconds int) *service {
	var count atomic.Int32
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"access-token-%d","token_type":"bearer","expires_in":%d}`, count.Add(1), seconds)
	})
}

func TestATokenIsSharedUntilItExpires(t *testing.T) {
	for seconds, want := range map[int]string{3600: "Bearer access-token-1", 1: "Bearer access-token-2"} {
		tokens, s := issuer(t, seconds), serve(t, nil)
		stepAndUndo(s.tool(auth(tokens.URL) + `, do: {http: {url: "$URL"}}, undo: {http: {url: "$URL", ` + auth(tokens.URL) + `}}`))
		assert.Equal(t, "audience=api&grant_type=client_credentials&scope=a+b", tokens.requests()[0].body)
		assert.Equal(t, "Bearer access-token-1", s.requests()[0].Header.Get("Authorization"))
		assert.Equal(t, want, s.requests()[1].Header.Get("Authorization"))
	}
}

func TestA401GetsOneNewTokenAndNoneIsStored(t *testing.T) {
	for accepted, want := range map[string]tools.Outcome{"Bearer access-token-2": tools.OK, "": tools.Refused} {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != accepted {
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprintf(w, `{"saw":["access-token-1",%q,%q]}`, r.Header.Get("Authorization"), clientSecret)
		})
		result := s.do(`url: "$URL", `+auth(issuer(t, 3600).URL), `{"a":1}`)
		assert.Equal(t, want, result.Outcome)
		require.Len(t, s.requests(), 2)
		assert.Equal(t, `{"a":1}`, s.requests()[1].body)
		assert.Contains(t, result.Error+string(result.Output), `["[env:oauth2:?]","Bearer [env:oauth2:?]","[env:oauth2:?]"]`)
	}
}

func TestWithoutATokenNothingIsSent(t *testing.T) {
	s := serve(t, nil)
	for tokenURL, want := range map[string]tools.Outcome{
		serving(t, 401, `{"error":"invalid_client","error_description":"not `+clientSecret+`"}`, "Content-Type", "application/json").URL: tools.Refused,
		serving(t, 307, "", "Location", s.URL).URL: tools.Refused,
		serving(t, 503, "").URL:                    tools.Retry,
		"http://" + tooltest.ClosedAddress(t):      tools.Retry,
	} {
		result := s.do(`url: "$URL", `+auth(tokenURL), "")
		assert.Equal(t, want, result.Outcome)
		assert.Contains(t, result.Hint.Text, "Could not get an OAuth2 token, so nothing was sent")
		assert.NotContains(t, result.Error+result.Hint.Text, "s3cret")
	}
	assert.Empty(t, s.requests())
}
