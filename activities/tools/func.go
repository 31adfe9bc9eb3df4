package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"reflect"
	"uuid"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/errfacts"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lossless"
)

// NewReadOnly makes a tool of a function that changes nothing.
//
// In every constructor the schema comes from A: a field is required unless it
// is omitempty, and its jsonschema tag describes it. Set the returned tool's
// fields for anything else, such as Idempotent or Timeout.
func NewReadOnly[A, R any](name, description string, do func(context.Context, A) (R, error)) *Tool {
	return newTool(name, description, ReadOnly, do)
}

// NewIrreversible makes a tool of a function that cannot be taken back.
func NewIrreversible[A, R any](name, description string, do func(context.Context, A) (R, error)) *Tool {
	return newTool(name, description, Irreversible, do)
}

// NewDeferred makes a tool of a function that runs after commit.
func NewDeferred[A any](name, description string, do func(context.Context, A) error) *Tool {
	return newTool(name, description, Deferred, withoutResult(do))
}

// NewReversible makes a tool whose undo gets the arguments and result of its
// do. An undo may run more than once. A result that JSON would change fails the step.
func NewReversible[A, R any](name, description string, do func(context.Context, A) (R, error), undo func(context.Context, A, R) error) *Tool {
	tool := newTool(name, description, Reversible, do)
	tool.Do, tool.UndoNeedsResult = checked(do, lossless.Check[R]), true
	tool.Undo = typed(withoutResult(func(ctx context.Context, args A) error {
		var result R
		if err := decode(CallFrom(ctx).Result, &result); err != nil {
			return Mark(Refused, fmt.Errorf("read the result to undo: %w", err))
		}
		return undo(ctx, args, result)
	}))
	return tool
}

// NewReversibleByKey makes a tool whose undo finds the call by
// CallFrom(ctx).Key. It needs no result, so it can also take back a try that
// never answered, and it must succeed if there is nothing to take back.
func NewReversibleByKey[A, R any](name, description string, do func(context.Context, A) (R, error), undo func(context.Context, A) error) *Tool {
	tool := newTool(name, description, Reversible, do)
	tool.UndoByKey, tool.Undo = true, typed(withoutResult(undo))
	return tool
}

type callKey struct{}

// CallFrom returns the call that a tool's function is running for.
func CallFrom(ctx context.Context) Call {
	call, _ := ctx.Value(callKey{}).(Call)
	return call
}

type markedError struct {
	error
	outcome Outcome
}

func (e markedError) Unwrap() error { return e.error }

// Mark says how the try that returns err ended: Refused, Retry or Unknown.
// An error without a mark is judged by Failed. Mark returns nil for nil.
func Mark(outcome Outcome, err error) error {
	if err == nil {
		return nil
	}
	return markedError{err, outcome}
}

func newTool[A, R any](name, description string, kind Kind, do func(context.Context, A) (R, error)) *Tool {
	return &Tool{Name: name, Description: description, Kind: kind, Schema: schemaOf[A](), Do: typed(do)}
}

// schemaOf is nil for a type that has no schema, such as a recursive one. Decoding still checks it.
func schemaOf[A any]() *Schema {
	inferred, err := jsonschema.For[A](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Description: "any JSON"},
		reflect.TypeFor[json.Number]():     {Type: "number"},
		reflect.TypeFor[big.Int]():         {Type: "integer"},
		reflect.TypeFor[uuid.UUID]():       {Type: "string", Format: "uuid"},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
	}})
	if err != nil {
		return nil
	}
	text, err := json.Marshal(inferred)
	if err != nil {
		return nil
	}
	return MustSchema(string(text))
}

func withoutResult[A any](f func(context.Context, A) error) func(context.Context, A) (struct{}, error) {
	return func(ctx context.Context, args A) (struct{}, error) { return struct{}{}, f(ctx, args) }
}

func decode(text json.RawMessage, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

func typed[A, R any](f func(context.Context, A) (R, error)) Action {
	return checked(f, func(R, []byte) error { return nil })
}

// checked is typed, with a check of the result against its JSON.
func checked[A, R any](f func(context.Context, A) (R, error), check func(R, []byte) error) Action {
	return abandonable(func(ctx context.Context, call Call) Result {
		var args A
		if err := decode(call.Args, &args); err != nil {
			return Refuse(undecodable(err))
		}
		value, err := f(context.WithValue(ctx, callKey{}, call), args)
		if response, ok := any(value).(*http.Response); ok && err == nil && response != nil {
			err = errfacts.OfResponse(response)
		}
		if err != nil {
			return failed(ctx, call, err)
		}
		output, err := jsonval.Marshal(value)
		switch {
		case err != nil:
			return Unkept("it is not JSON: " + err.Error())
		case len(output) > MaxResultBytes:
			return Result{Outcome: OK, TooLarge: true}
		}
		if err := check(value, output); err != nil {
			return Unkept(err.Error())
		}
		return Done(bytes.ToValidUTF8(output, []byte("\uFFFD")))
	})
}

func undecodable(err error) hints.Hint {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		key := hints.LastName(wrong.Field)
		return hints.New(hints.InvalidValue, key, "", fmt.Sprintf("Invalid value for '%s': got %s, want %s. Correct it and send the step again.", key, wrong.Value, wrong.Type))
	}
	return hints.New(hints.InvalidValue, "", "", fmt.Sprintf("Invalid arguments: %v. Correct them and send the step again.", err))
}

func failed(ctx context.Context, call Call, err error) Result {
	var outcome Outcome
	if marked, ok := errors.AsType[markedError](err); ok && marked.outcome != OK {
		outcome = marked.outcome
	}
	return Failed(outcome, err.Error(), errfacts.Of(ctx, err, call.Args)).For(call)
}

// abandonable returns when ctx ends, even if run pays it no heed. A panic
// reaches the caller as if run had been called directly.
func abandonable(run ActionFunc) ActionFunc {
	return func(ctx context.Context, call Call) Result {
		ended := make(chan func() Result, 1)
		go func() {
			defer func() {
				if cause := recover(); cause != nil {
					ended <- func() Result { panic(cause) }
				}
			}()
			result := run(ctx, call)
			ended <- func() Result { return result }
		}()
		select {
		case result := <-ended:
			return result()
		case <-ctx.Done():
			return failed(ctx, call, fmt.Errorf("the function did not return: %w", ctx.Err()))
		}
	}
}
