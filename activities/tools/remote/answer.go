package remote

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// Answer is what a service said.
type Answer struct {
	// Status is the HTTP status, or 0 for other protocols.
	Status int
	Body   []byte
	// TooLarge means that Body passed tools.MaxResultBytes and was dropped.
	TooLarge bool
}

// Override is one entry of a tools file's outcomes. Every part that is set must fit.
type Override struct {
	Status []int
	// Match is an object of dotted paths and the values that they must have.
	Match    json.RawMessage
	Contains string
	Is       tools.Outcome
}

// Outcomes override how answers are usually read.
type Outcomes []Override

// Judge makes a result of an answer: the first override that fits decides, or else usual.
func (o Outcomes) Judge(answer Answer, usual tools.Result) tools.Result {
	if len(answer.Body) > tools.MaxResultBytes {
		answer.Body, answer.TooLarge = nil, true
	}
	output, result := output(answer.Body), usual
	if i := slices.IndexFunc(o, func(rule Override) bool { return rule.fits(answer, output) }); i >= 0 && o[i].Is != usual.Outcome {
		result = tools.Result{Outcome: o[i].Is, RetryAfter: usual.RetryAfter}
		late := mayYetLand(answer.Status)
		result.Accepted, result.Unanswered = late && o[i].Is == tools.OK, late && o[i].Is == tools.Unknown
	}
	switch {
	case result.Outcome == tools.OK && (answer.TooLarge || len(output) > tools.MaxResultBytes):
		return tools.Result{Outcome: tools.OK, TooLarge: true, Accepted: result.Accepted}
	case result.Outcome == tools.OK:
		return tools.Result{Outcome: tools.OK, Output: output, Accepted: result.Accepted}
	case answer.TooLarge:
		result.Error = "an answer of more than 8 MiB"
	default:
		result.Error = string(answer.Body)
	}
	if answer.Status != 0 {
		result.Error = fmt.Sprintf("HTTP %d: %s", answer.Status, result.Error)
	}
	return result
}

// Cover reports whether one of the outcomes fits an answer.
func (o Outcomes) Cover(answer Answer) bool {
	return slices.ContainsFunc(o, func(rule Override) bool { return rule.fits(answer, output(answer.Body)) })
}

func (o Override) fits(answer Answer, output json.RawMessage) bool {
	if len(o.Status) > 0 && !slices.Contains(o.Status, answer.Status) {
		return false
	}
	if !bytes.Contains(answer.Body, []byte(o.Contains)) {
		return false
	}
	doc := jsonval.Parse(output)
	for _, want := range jsonval.Parse(o.Match).Members() {
		if !equal(template.Select(doc, strings.Split(want.Name, ".")), want.Value) {
			return false
		}
	}
	return true
}

func equal(got, want *jsonval.Value) bool {
	switch {
	case got == nil:
		return false
	case want.IsObject() || want.IsList():
		return got.IsObject() == want.IsObject() && got.IsList() == want.IsList() &&
			len(got.Members()) == len(want.Members()) &&
			!slices.ContainsFunc(want.Members(), func(m jsonval.Member) bool { return !equal(got.Get(m.Name), m.Value) })
	case got.IsNumber() && want.IsNumber() && strings.ContainsAny(got.Raw()+want.Raw(), ".eE"):
		a, _ := strconv.ParseFloat(got.Raw(), 64)
		b, _ := strconv.ParseFloat(want.Raw(), 64)
		return a == b
	}
	return got.IsString() == want.IsString() && got.Text() == want.Text()
}

// NotConnected is the result of a try that ended before anything was sent to service.
func NotConnected(service string, err error) tools.Result {
	hint := hints.New(hints.ConnectionFailure, "", "", "Could not connect to "+service+", so nothing was sent. Send the step again later.")
	return tools.Result{Outcome: tools.Retry, Error: "could not connect to " + service + ": " + Cause(err), Hint: &hint}
}

// NoAnswer is the result of a try that was sent to service and may yet land.
func NoAnswer(ctx context.Context, service string, err error) tools.Result {
	category, what := hints.ConnectionFailure, "The connection to "+service+" was lost before it answered"
	if errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		category, what = hints.Timeout, "The call to "+service+" timed out"
	}
	hint := hints.New(category, "", "", what+". The arguments are not at fault. Send the step again later.")
	return tools.Result{Outcome: tools.Unknown, Unanswered: true, Error: what + ": " + Cause(err), Hint: &hint}
}

// Cause is the text of a network error without its addresses,
// which may be pieces of a value from the environment.
func Cause(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.Err
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "its TLS certificate is for another host"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err.Error()
	}
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return quoting.Err.Error()
	}
	return err.Error()
}
