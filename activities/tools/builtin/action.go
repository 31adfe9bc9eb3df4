package builtin

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// maxNameBytes bounds keys, ids, paths and channels.
const maxNameBytes = 1024

// request is a call with its arguments parsed.
type request struct {
	tools.Call
	args *jsonval.Value
	ctx  context.Context
	// box is set for the file tools.
	box *sandbox
}

// handler is the body of an action. A *refusal from it promises that nothing
// changed; any other error leaves that open.
type handler func(request) (output []byte, err error)

// Run implements tools.Action.
func (h handler) Run(ctx context.Context, call tools.Call) tools.Result {
	return h.serve(request{Call: call, args: jsonval.Parse(call.Args), ctx: ctx})
}

func (h handler) serve(r request) tools.Result {
	if err := r.ctx.Err(); err != nil {
		return tools.Result{Outcome: tools.Retry, Error: err.Error()}
	}
	output, err := h(r)
	if refused, ok := errors.AsType[*refusal](err); ok {
		return tools.Refuse(refused.hint)
	}
	if err != nil {
		return tools.Result{Outcome: tools.Unknown, Error: err.Error()}
	}
	return tools.Done(output)
}

// privateTool is a tool that touches nothing but Call.Data.
func privateTool(name, description string, arguments *tools.Schema, do handler) *tools.Tool {
	return &tools.Tool{Name: name, Description: description, Kind: tools.Private, Schema: arguments, Do: do}
}

// schema describes an object with these properties and no others, so that a
// misspelt optional argument is not silently ignored. Open compiles it.
func schema(required, properties string) *tools.Schema {
	return &tools.Schema{JSON: []byte(`{"type":"object","required":[` + required + `],"properties":{` + properties + `},"additionalProperties":false}`)}
}

type refusal struct{ hint hints.Hint }

func (r *refusal) Error() string { return r.hint.Text }

// argument is something that a failure can be blamed on. Tracing starts from it.
type argument struct {
	name string
	*jsonval.Value
}

func (r request) arg(name string) argument { return argument{name, r.args.Get(name)} }

// refuse blames the argument.
func (a argument) refuse(category hints.Category, format string, args ...any) error {
	value := a.Text()
	if a.IsNull() || len(value) > maxNameBytes {
		value = ""
	}
	return &refusal{hints.New(category, a.name, value, fmt.Sprintf(format, args...))}
}

// String is the argument's value as a hint shows it.
func (a argument) String() string { return shown(a.Text()) }

// shown quotes users' text, short enough to leave room for the hint's advice.
func shown(text string) string {
	const maxRunes = 48
	short := fmt.Sprintf("%.*s", maxRunes, text)
	if len(short) < len(text) {
		short += "…"
	}
	quoted := strconv.Quote(short)
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`) + "'"
}

// asName is the argument's text, or "" if it is null or absent.
func (a argument) asName() (string, error) {
	if a.IsNull() {
		return "", nil
	}
	if len(a.Text()) > maxNameBytes {
		return "", a.tooLong()
	}
	return a.Text(), nil
}

func (a argument) tooLong() error {
	return a.refuse(hints.InvalidValue, "The value of %s is longer than %d bytes. Use a shorter one.", shown(a.name), maxNameBytes)
}

// orNull is the argument's JSON, or null if it is absent.
func (a argument) orNull() string {
	if a.IsNull() {
		return "null"
	}
	return a.Raw()
}
