package httptool

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// answer is a response that has been read.
type answer struct {
	*http.Response
	// raw is the body as it came, and text the same in UTF-8, if it is text.
	raw, text []byte
}

// setback is a failure that a 2xx answer tells of in its body.
type setback struct {
	// said is the service's account of it.
	said string
	// total means that surely nothing was done.
	total bool
}

func (r Request) judge(ctx context.Context, call tools.Call, m *message, response *http.Response) tools.Result {
	usual, a := r.usual(call, m, response), answer{Response: response}
	tooLarge := r.Method != http.MethodHead && response.ContentLength > tools.MaxResultBytes
	var err error
	if !tooLarge {
		a.raw, err = r.readBody(response)
	}
	switch {
	case err != nil && (usual.Outcome == tools.OK || len(r.Outcomes) > 0):
		broken := remote.NoAnswer(ctx, r.URL.service, err)
		broken.Unanswered = usual.Unanswered || usual.Accepted // Otherwise the service is done, and only its result is lost.
		return broken
	case err != nil:
		a.text = []byte("(the answer broke off)") // perhaps in the middle of a secret
	case len(a.raw) > tools.MaxResultBytes:
		tooLarge = true
	default:
		a.text = decode(a.raw, charsetOf(response.Header.Get("Content-Type")))
	}

	failed := setbackIn(m, a)
	if failed != nil {
		usual = tools.Result{Outcome: tools.Unknown, Unanswered: usual.Accepted, RetryAfter: usual.RetryAfter}
		if failed.total || r.Reads {
			usual.Outcome, usual.Unanswered = tools.Refused, false
		}
	}
	said := remote.Answer{Status: a.StatusCode, Body: a.text, TooLarge: tooLarge}
	result := r.Outcomes.Judge(said, usual)
	switch {
	case result.Outcome == tools.OK && call.Phase == tools.PhaseUndo:
		result.Absent = a.StatusCode == http.StatusNotFound || a.StatusCode == http.StatusGone
		result.Accepted = result.Accepted && !r.Outcomes.Cover(said)
	case result.Outcome == tools.OK:
		return r.keep(result, a)
	case failed != nil:
		result.Error = fmt.Sprintf("HTTP %d: %s", a.StatusCode, failed.said)
	case a.StatusCode == http.StatusAccepted && call.Phase == tools.PhaseUndo:
		result.Error = strings.TrimSpace(result.Error) + " (the service has accepted the undo, but has not said that it is done)"
	case result.Hint != nil && a.StatusCode == http.StatusNotFound:
		result.Error = strings.TrimSpace(result.Error) + " (" + undoMissed + ")"
	}
	return result
}

const undoMissed = "the step happened, but its undo's URL found nothing"

// usual is what the status means, unless the tools file says otherwise.
func (r Request) usual(call tools.Call, m *message, response *http.Response) tools.Result {
	result := remote.ByStatus(response)
	removes := call.Phase == tools.PhaseUndo && r.Method == http.MethodDelete
	switch status := response.StatusCode; {
	case removes && (status == http.StatusGone || status == http.StatusNotFound && (call.InDoubt || call.StepInDoubt)):
		result.Outcome = tools.OK
	case removes && status == http.StatusNotFound:
		result.Hint = new(hints.New(hints.MissingRecord, "", "",
			"HTTP 404: "+undoMissed+". Check the URL (an id with slashes needs ${+…}), and whether what the step made is still there."))
	case removes && status == http.StatusAccepted:
		// The removal may yet be turned down. A DELETE is safe to repeat until the thing is gone.
		result.Outcome, result.Accepted, result.Unanswered = tools.Unknown, false, true
	case call.Phase == tools.PhaseBefore && status == http.StatusAccepted:
		// The body tells of the request's progress, and an undo must not write that back.
		result.Outcome, result.Accepted = tools.Retry, false
	case status == http.StatusConflict && m.keyed && call.InDoubt && !r.Reads:
		// This is how a service says that the first request with the key is still running.
		result.Outcome = tools.Retry
	case status/100 == 3 && r.Reads:
		result.Outcome = tools.Refused
	case status == http.StatusSeeOther && r.Method != http.MethodGet && r.Method != http.MethodHead:
		result = tools.Result{Outcome: tools.OK}
	}
	return result
}

func setbackIn(m *message, a answer) *setback {
	switch {
	case a.StatusCode/100 != 2:
		return nil
	case isGraphQL(m, a):
		return graphQLErrors(a.text)
	case a.StatusCode == http.StatusMultiStatus:
		return failedItems(a.text, m.payload)
	}
	return nil
}
