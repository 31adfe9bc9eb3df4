package mcptool

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// judge reads a result, which may yet tell of an error.
func (t try) judge(result *jsonval.Value) tools.Result {
	content, ok := readContent(result)
	switch {
	case !ok:
		return t.judgeFailure(undecodable+": "+result.Raw(), nil)
	case result.Get("resultType").Text() == "input_required":
		return tools.Result{Outcome: tools.Refused, Error: "the tool asks for input from a person, which a step cannot give"}
	case unfinished(result):
		return tools.Result{Outcome: tools.Unknown, Unanswered: true, Error: "the server has not finished the call: " + result.Raw()}
	case result.Get("isError").Text() == "true":
		return t.judgeFailure(cmp.Or(content.text(), content.structured.Raw(), result.Raw()), nil)
	}
	judged := t.Outcomes.Judge(remote.Answer{Body: []byte(content.body())}, tools.Result{Outcome: tools.OK})
	if judged.Outcome == tools.Refused && t.phase == tools.PhaseUndo {
		judged.Error += " (by the tool's outcomes, this answer means that nothing was put back)"
	}
	if judged.Outcome != tools.OK || judged.TooLarge {
		return judged
	}
	var used [][]string
	if t.Used != nil {
		used = t.Used()
	}
	if err := content.inexact(t.Output, used); err != nil && t.phase == tools.PhaseBefore {
		return tools.Refuse(hints.New(hints.Unknown, "", "", "Nothing was changed: "+err.Error()+"."))
	}
	if output := content.output(t.Output, used); output != nil {
		judged.Output = output
	}
	if t.lists != (lists{}) {
		judged.Output = []byte(t.lists.rewrite(jsonval.Parse(judged.Output)))
	}
	return judged
}

// unfinished reports a result that stands in for the tool's own, such as the handle of a task.
func unfinished(result *jsonval.Value) bool {
	if kind := result.Get("resultType"); !kind.IsNull() {
		return kind.Text() != "complete"
	}
	return result.Get("task", "taskId") != nil
}

func (t try) judgeError(reported *jsonrpc.Error) tools.Result {
	text := reported.Message
	if data := jsonval.Parse(reported.Data); !data.IsNull() && data.Text() != "" {
		text += ": " + data.Text()
	}
	return t.judgeFailure(text, &reported.Code)
}

func (t try) judgeFailure(text string, code *int64) tools.Result {
	checksOutput := slices.ContainsFunc(t.link.tools, func(tool Listing) bool { return tool.Name == t.Tool && tool.checksOutput })
	echoed, complete := t.echoesIn(text)
	if !complete {
		return tools.Result{Outcome: tools.Unknown, Error: text} // its words may be the arguments', and so prove nothing
	}
	masked, maskedEchoes := t.secrets.Mask(text), echoed.masked(t.secrets)
	usual := failure{maskedEchoes.hide(masked), code, checksOutput}.result()
	result := t.Outcomes.Judge(remote.Answer{Body: []byte(echoed.hide(text))}, usual)
	switch {
	case len(echoed) == 0:
	case result.Outcome == tools.OK:
		result = remote.Outcomes{}.Judge(remote.Answer{Body: []byte(text)}, result)
	case result.Hint != nil:
		result.Error, result.Hint.Text = text, maskedEchoes.show(result.Hint.Text)
	default:
		result.Error, result.Hint = text, maskedEchoes.hint(masked)
	}
	return result
}

func (t try) judgeRejection(rejected *rejection) tools.Result {
	status, usual := rejected.response.StatusCode, remote.ByStatus(rejected.response)
	if reported := rejected.reported(); reported != nil && (status == http.StatusBadRequest || status == http.StatusInternalServerError) {
		if !strings.Contains(strings.ToLower(reported.Message), "session") {
			return t.judgeError(reported)
		}
		// The session may be the tool's own, with its database, so this does not prove that nothing ran.
		if reported.Code == jsonrpc.CodeInternalError {
			t.link.drop()
			return t.judgeError(reported)
		}
	}
	// A server that has restarted should answer 404 to an old session. Many answer 400.
	if t.link.session.ID() != "" && (status == http.StatusNotFound || status == http.StatusBadRequest) {
		t.link.drop()
		return t.Outcomes.Judge(remote.Answer{Status: status, Body: rejected.body}, remote.NotConnected(t.service, errSessionEnded))
	}
	if status != http.StatusTooManyRequests && status/100 != 5 && rejected.reported() == nil {
		t.link.drop() // The SDK gives up on the connection after such an answer.
	}
	switch known := statusFault(status); {
	case status/100 == 3:
		usual.Outcome = tools.Unknown // No redirect carries a tool's result.
	case status == http.StatusBadGateway || status == http.StatusGatewayTimeout:
		usual.Unanswered = true
	case known != nil && status/100 == 4 && rejected.reported() == nil:
		usual = known.result(t.service)
	}
	return t.Outcomes.Judge(remote.Answer{Status: status, Body: rejected.body}, usual)
}
