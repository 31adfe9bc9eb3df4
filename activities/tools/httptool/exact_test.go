package httptool_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

const (
	asText  = `body: "${before.text}", encoding: text`
	asBytes = `body: "${before.base64}", encoding: base64`
)

func (s *service) restoring(undo string) []tools.Result {
	return stepAndUndo(s.tool(`before: {http: {url: "$URL"}}, do: {http: {url: "$URL"}}, undo: {http: {url: "$URL", ` + undo + `}}`))
}

func TestANameThatFitsTheAnswerAndItsFieldIsRefusedBeforeTheWrite(t *testing.T) {
	for _, c := range []struct{ contentType, undo string }{
		{"application/json", asText},
		{"text/plain", `body: {content: "${before.text}"}`},
		{"application/json", `body: {content: "${before.base64}"}`},
	} {
		s := serving(t, 200, `{"text":"a","base64":"YQ=="}`, "Content-Type", c.contentType)
		before := s.restoring(c.undo)[0]
		require.Equal(t, tools.Refused, before.Outcome, "%+v", c)
		assert.Contains(t, before.Hint.Text, "could be the whole answer or its JSON field")
		assert.Len(t, s.requests(), 1)
	}
}

func TestAnAnswerThatIsNotTheWholeStateIsNoCopy(t *testing.T) {
	for status, want := range map[int]tools.Outcome{202: tools.Retry, 203: tools.Refused, 206: tools.Refused} {
		assert.Equal(t, want, serving(t, status, "part").restoring(asText)[0].Outcome, status)
	}
	assert.Equal(t, tools.OK, serving(t, 206, `{"id":1}`).restoring(`body: {id: "${before.id}"}`)[0].Outcome)
}

func TestContentCodings(t *testing.T) {
	packed := func(text string) string {
		var buffer bytes.Buffer
		w := gzip.NewWriter(&buffer)
		_, err := io.WriteString(w, text)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return buffer.String()
	}
	s := serving(t, 200, packed("old"), "Content-Encoding", "gzip", "ETag", `"1"`)
	s.restoring(asBytes + `, headers: {X-Was: "${before_headers.ETag}"}`)
	assert.Equal(t, "identity", s.requests()[0].Header.Get("Accept-Encoding"))
	assert.Equal(t, "old", s.requests()[2].body)

	s.restoring(asBytes + `, headers: {Content-Encoding: "${before_headers.Content-Encoding}"}`)
	assert.Equal(t, packed("old"), s.requests()[5].body)

	assert.Equal(t, tools.Refused, serving(t, 200, "\x0b\x01", "Content-Encoding", "br").restoring(asBytes)[0].Outcome)

	failing := serving(t, 200, packed(`{"errors":[{"message":"no"}]}`), "Content-Encoding", "gzip")
	assert.Equal(t, tools.Refused, failing.do(`url: "$URL/graphql", headers: {Accept-Encoding: gzip}`, "").Outcome)
}

func TestARemovalThatIsOnlyAcceptedIsNotDone(t *testing.T) {
	for outcomes, want := range map[string]string{"": "unknown unanswered", "{status: 202, is: ok}": "ok"} {
		tool := answering(t, 202, "").tool(`do: {http: {url: "$URL"}}, undo: {http: {method: DELETE, url: "$URL"}, outcomes: [` + outcomes + `]}`)
		assert.Equal(t, want, verdict(tooltest.Try(tool.Undo, tooltest.Undo("", nil))))
	}
}

func TestAnUndoDoesNotFollowARedirectBackToTheList(t *testing.T) {
	for _, c := range []struct {
		status   int
		location string
		want     int
	}{{303, "/notes?saved=1", 1}, {303, "/?saved=1", 1}, {303, "/notes/7?saved=1", 2}, {201, "/notes?id=7", 2}} {
		s := serving(t, c.status, "", "Location", c.location)
		stepAndUndo(s.tool(`do: {http: {url: "$URL/notes"}}, undo: {http: {method: DELETE, url: "${result_headers.Location}"}}`))
		assert.Len(t, s.requests(), c.want, "%+v", c)
	}
}

func TestAKeyCanBeSentInQuotes(t *testing.T) {
	s := serve(t, nil)
	stepAndUndo(s.tool(`idempotent: true, do: {http: {url: "$URL", headers: {Idempotency-Key: '"${key}"'}}}, ` +
		`undo: {http: {url: "$URL", headers: {Idempotency-Key: '"${undo_key}"'}}}`))
	assert.Equal(t, []string{`"key-1"`}, s.requests()[0].Header.Values("Idempotency-Key"))
	assert.Equal(t, []string{`"undo-1"`}, s.requests()[1].Header.Values("Idempotency-Key"))
}
