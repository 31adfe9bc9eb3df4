package httptool_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

// verdict is a result's outcome and its marks, in words.
func verdict(result tools.Result) string {
	text := string(result.Outcome)
	for mark, set := range map[string]bool{" unanswered": result.Unanswered, " accepted": result.Accepted, " absent": result.Absent} {
		if set {
			text += mark
		}
	}
	return text
}

func TestWorkThatMayLandLate(t *testing.T) {
	for _, c := range []struct {
		status         int
		outcomes, want string
	}{
		{500, "", "unknown"}, {502, "", "unknown unanswered"}, {504, "", "unknown unanswered"}, {524, "", "unknown unanswered"},
		{202, "", "ok accepted"}, {202, "{status: 202, is: unknown}", "unknown unanswered"}, {200, "{status: 200, is: unknown}", "unknown"},
		{504, "{status: 504, is: unknown}", "unknown unanswered"}, {504, "{status: 504, is: refused}", "refused"},
	} {
		tool := answering(t, c.status, "").tool(`irreversible: true, do: {http: {url: "$URL"}, outcomes: [` + c.outcomes + `]}`)
		assert.Equal(t, c.want, verdict(tooltest.Try(tool.Do, tooltest.Call(""))), "%+v", c)
	}
}

func TestAConflictIsTriedAgainOnlyIfItMayBeWithAnEarlierTry(t *testing.T) {
	s := answering(t, 409, "")
	for fields, want := range map[string]tools.Outcome{
		`idempotent: true, do: {http: {url: "$URL"}}`:                  tools.Retry,
		`do: {http: {url: "$URL", headers: {X-Request-Id: "${key}"}}}`: tools.Retry,
		`do: {http: {url: "$URL"}}`:                                    tools.Refused,
	} {
		do, call := s.tool("irreversible: true, "+fields).Do, tooltest.Call("")
		assert.Equal(t, tools.Refused, tooltest.Try(do, call).Outcome, fields)
		call.InDoubt = true
		assert.Equal(t, want, tooltest.Try(do, call).Outcome, fields)
	}
}

func TestAnUndoThatFindsNothing(t *testing.T) {
	for _, c := range []struct {
		status               int
		outcomes             string
		inDoubt, stepInDoubt bool
		want                 string
	}{
		{404, "", false, false, "refused"}, {404, "", true, false, "ok absent"}, {404, "", false, true, "ok absent"},
		{410, "", false, false, "ok absent"}, {404, "{status: 404, is: ok}", false, false, "ok absent"}, {204, "", true, true, "ok"},
	} {
		tool := answering(t, c.status, "no route").tool(`do: {http: {url: "$URL"}}, undo: {http: {method: DELETE, url: "$URL"}, outcomes: [` + c.outcomes + `]}`)
		call := tooltest.Undo("", nil)
		call.InDoubt, call.StepInDoubt = c.inDoubt, c.stepInDoubt
		result := tooltest.Try(tool.Undo, call)
		assert.Equal(t, c.want, verdict(result), "%+v", c)
		if result.Outcome == tools.Refused {
			assert.Equal(t, "HTTP 404: no route (the step happened, but its undo's URL found nothing)", result.Error)
		}
	}
}

func TestASuccessThatFailed(t *testing.T) {
	const (
		mutation = `{"query":"# note\nmutation Add($a: ID) {add}"}`
		errs     = `"errors":[{"message":"seat is locked"}]`
		two      = `{"items":[1,2]}`
		dav      = `<?xml version="1.0" encoding="iso-8859-1"?><d:multistatus xmlns:d="DAV:"><d:response><d:href>/a</d:href>`
		end      = `</d:response></d:multistatus>`
	)
	explainer, err := hints.NewExplainer()
	require.NoError(t, err)
	for _, c := range []struct {
		path, args string
		status     int
		body       string
		want       tools.Outcome
	}{
		{"/", mutation, 200, `{` + errs + `}`, tools.Refused},
		{"/", mutation, 200, `{"data":null,` + errs + `}`, tools.Unknown},
		{"/", mutation, 200, `{"data":{"add":1},` + errs + `}`, tools.Unknown},
		{"/", mutation, 200, `{"errors":[{"message":"seat is locked","path":["add"]}]}`, tools.Unknown},
		{"/", mutation, 200, `{"data":{"add":1},"errors":[]}`, tools.OK},
		{"/graphql", `{"id":"stored"}`, 200, `[{"data":{}},{` + errs + `}]`, tools.Unknown},
		{"/", `{"query":"query about seats"}`, 200, `{"data":[],` + errs + `}`, tools.OK},
		{"/", `{"query":"{\"match\":1}"}`, 200, `{` + errs + `}`, tools.OK},

		{"/", two, 207, dav + `<d:status>HTTP/1.1 423 seat is locked</d:status>` + end, tools.Unknown},
		{"/", two, 207, dav + `<d:propstat><d:status>HTTP/1.1 409 Conflict</d:status><d:responsedescription>seat is locked</d:responsedescription></d:propstat>` + end, tools.Unknown},
		{"/", two, 207, dav + `<d:status>HTTP/1.1 200 OK</d:status>` + end, tools.OK},
		{"/", two, 207, `[{"status":201},{"status":409,"message":"seat is locked"}]`, tools.Unknown},
		{"/", two, 207, `{"results":[{"success":true},{"success":false,"error":"seat is locked"}]}`, tools.Unknown},
		{"/", two, 207, `{"results":[{"id":1}],` + errs + `}`, tools.Unknown},
		{"/", two, 207, `{"results":[{"statusCode":"409","error":"seat is locked"}]}`, tools.Unknown},
		{"/", two, 207, `{"results":[{"status":409,"error":"seat is locked"},{"status":400}]}`, tools.Refused},
		{"/", two, 207, `{"errors":[],"failed":0,"results":[{"status":201,"error":null,"body":{"status":"failed"}}]}`, tools.OK},
	} {
		s := answering(t, c.status, c.body)
		result := s.do(`url: "$URL`+c.path+`"`, c.args)
		assert.Equal(t, c.want, result.Outcome, c.body)
		if c.want == tools.OK {
			continue
		}
		assert.Contains(t, explainer.Explain(result.Error).Text, "seat is locked", c.body)
		read := s.tool(`read_only: true, do: {http: {method: POST, url: "$URL` + c.path + `"}}`)
		assert.Equal(t, tools.Refused, tooltest.Try(read.Do, tooltest.Call(c.args)).Outcome, c.body)
	}
}

func TestARequestThatCannotBeBuiltIsRefusedWhenStaged(t *testing.T) {
	s := serve(t, nil)
	check := s.tool(`deferred: true, do: {http: {url: "$URL/${key}/${+args.path}"}}`).Do.(tools.Checker).Check
	assert.Nil(t, check(tools.Call{Args: []byte(`{"path":"a/b"}`)}))
	assert.Equal(t, hints.MissingArgument, check(tooltest.Call("")).Category)
	for _, path := range []string{"a/../b", "a//b", "/a", "a/", "./a"} {
		assert.Equal(t, "path", check(tooltest.Call(`{"path":"`+path+`"}`)).Key, path)
	}
	assert.Empty(t, s.requests())
}

func TestAQueryKeepsItsFilters(t *testing.T) {
	s := serve(t, nil)
	for _, spec := range []string{
		`method: GET, url: "$URL?tenant=ours"`,
		`method: GET, url: "$URL", body: {tenant: ours, f: "${args.f}"}`,
		`method: DELETE, url: "$URL?id=${args.ids}"`,
	} {
		assert.Equal(t, tools.Refused, s.do(spec, `{"f":{"tenant":"theirs"},"ids":[]}`).Outcome, spec)
	}
	assert.Empty(t, s.requests())
}
