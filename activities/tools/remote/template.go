// Package remote holds what the tools of a tools file share, whatever they
// speak: templates, the reading of answers, and the masking of secrets.
package remote

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// The roots of templates.
const (
	Args    = "args"
	Result  = "result"
	Before  = "before"
	Key     = "key"
	UndoKey = "undo_key"
	Env     = "env"
	// ResultHeaders and BeforeHeaders hold names in lower case, and find them in any.
	ResultHeaders = "result_headers"
	BeforeHeaders = "before_headers"
)

// Roots lists them all.
var Roots = []string{Args, Result, Before, Key, UndoKey, Env, ResultHeaders, BeforeHeaders}

// maxRequestBytes leaves room for an undo that sends arguments, before and result together.
const maxRequestBytes = 4 * tools.MaxResultBytes

// Scope resolves templates for one try.
type Scope struct {
	call    tools.Call
	secrets *Secrets
	roots   map[string]*jsonval.Value
	// public means that what is sent is kept where no secret may be.
	public bool
	// err is the first value that could not be put back as it was.
	err error
	// keyed means that a template has taken one of the call's keys.
	keyed bool
}

// NewScope gives templates the values of a call. Secrets may be nil.
func NewScope(call tools.Call, secrets *Secrets) *Scope {
	return &Scope{call: call, secrets: secrets, roots: map[string]*jsonval.Value{
		Args:    jsonval.Parse(call.Args),
		Result:  jsonval.Parse(call.Result),
		Before:  jsonval.Parse(call.Before),
		Key:     jsonval.Parse(jsonval.Quote(call.Key)),
		UndoKey: jsonval.Parse(jsonval.Quote(call.UndoKey)),

		ResultHeaders: jsonval.Parse(call.ResultHeaders),
		BeforeHeaders: jsonval.Parse(call.BeforeHeaders),
	}}
}

// Public makes a template fail rather than put a masked secret back.
func (s *Scope) Public() *Scope {
	s.public = true
	return s
}

// Lookup returns what a reference stands for, or nil.
func (s *Scope) Lookup(ref template.Ref) *jsonval.Value {
	path := ref.Path
	switch ref.Root {
	case Env:
		return s.secrets.lookup(strings.Join(path, "."))
	case Args:
		return template.Select(s.roots[Args], path)
	case Key, UndoKey:
		s.keyed = true
		return template.Select(s.roots[ref.Root], path)
	case ResultHeaders, BeforeHeaders:
		path = []string{HeaderName(path)}
	}
	value, undoing := template.Select(s.roots[ref.Root], path), s.call.Phase == tools.PhaseUndo
	if value == nil {
		return nil
	}
	restored, exact := s.secrets.restore(value.Raw(), !s.public && undoing)
	switch {
	case exact:
		return jsonval.Parse(restored)
	case undoing:
		s.err = fmt.Errorf("%s held a value from the environment, which was masked and cannot be put back here", ref)
	default:
		s.err = fmt.Errorf("%s holds a hidden value from the environment, which only an undo may send back. "+
			"The arguments are not at fault: this tool cannot change that record, so ask a person", ref)
	}
	return nil
}

// HeaderName is the name under which the header that a reference's path names is kept.
func HeaderName(path []string) string { return strings.ToLower(strings.Join(path, ".")) }

// Keyed reports whether ${key} or ${undo_key} has been put in.
func (s *Scope) Keyed() bool { return s.keyed }

// Absent reports whether parts are exactly one ${args…} that has no value.
func (s *Scope) Absent(parts []template.Part) bool {
	ref := template.Sole(parts)
	return ref != nil && ref.Root == Args && s.Lookup(*ref) == nil
}

func (s *Scope) resolver() template.Resolver {
	resolver := template.Resolver{Roots: Roots, Lookup: s.Lookup, Optional: []string{Args}, MaxBytes: maxRequestBytes}
	if s.call.Phase == tools.PhaseUndo {
		resolver.Nullable = []string{Before}
	}
	return resolver
}

// Text joins parts, with each value put in as text.
func (s *Scope) Text(parts []template.Part) (string, error) { return s.resolver().Text(parts) }

// Payload is what the try sends: the given document with its templates
// resolved. If none is given, a do sends its arguments and the others send nil.
func (s *Scope) Payload(given json.RawMessage) (json.RawMessage, error) {
	switch {
	case given != nil:
		return s.resolver().JSON(jsonval.Parse(given))
	case s.call.Phase == tools.PhaseBefore || s.call.Phase == tools.PhaseUndo:
		return nil, nil
	}
	return s.call.Args, nil
}

// ValueError is a value that cannot stand where a template puts it.
type ValueError struct {
	Ref template.Ref
	// Why completes a sentence about the value.
	Why string
}

func (e *ValueError) Error() string { return e.Ref.String() + " " + e.Why }

// Unsent is the result of a try whose request could not be made.
func (s *Scope) Unsent(err error) tools.Result {
	refuse := func(category hints.Category, key, format string, args ...any) tools.Result {
		return tools.Refuse(hints.New(category, key, "", fmt.Sprintf(format, args...)))
	}
	if s.err != nil {
		err = s.err
	}
	if missing, ok := errors.AsType[*template.MissingError](err); ok {
		key := lastName(missing.Ref)
		if missing.Ref.Root == Args {
			return refuse(hints.MissingArgument, key, "Required argument '%s' is missing. Add it and send the step again.", key)
		}
		return refuse(hints.MissingKey, key, "%s has no value, so nothing was sent. Correct the template in the tools file and restart the node.", missing.Ref)
	}
	if bad, ok := errors.AsType[*ValueError](err); ok {
		key := lastName(bad.Ref)
		return refuse(hints.InvalidValue, key, "Invalid value for '%s': it %s. Correct it and send the step again.", key, bad.Why)
	}
	return refuse(hints.InvalidValue, "", "Nothing was sent: %v.", err)
}

func lastName(ref template.Ref) string { return cmp.Or(jsonval.LastName(ref.Path), ref.Root) }
