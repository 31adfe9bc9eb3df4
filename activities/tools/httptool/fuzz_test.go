package httptool

import (
	"encoding/json"
	"net/http"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{"", `[{"status":404}]`, `{"errors":[{"path":[1]}]}`, "{\"a\":[\"\xe9\"]}", "<multistatus><response><status>423</status></response></multistatus>"} {
		f.Add([]byte(seed), "/a/7")
	}
	f.Fuzz(func(t *testing.T, body []byte, location string) {
		for _, failed := range []*setback{graphQLErrors(body), failedItems(body, jsonval.Parse("[1]"))} {
			require.True(t, failed == nil || failed.said != "")
		}
		result := remote.Outcomes{}.Judge(remote.Answer{Body: body}, tools.Done(nil))
		output := withLocation(result.Output, answer{Response: &http.Response{StatusCode: http.StatusCreated, Header: http.Header{"Location": {location}}}})
		require.True(t, json.Valid(output) && utf8.Valid(output), "%q", output)
	})
}
