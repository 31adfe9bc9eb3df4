package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"
	"uuid"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lossless"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Tool is a [Func] of any types, or a [NodeTool].
type Tool interface{ toolName() string }

// NodeTool names one of the node's tools, such as "kv.put", for [WithTools].
type NodeTool string

func (t NodeTool) toolName() string { return string(t) }

// function is a tool that runs in this process.
type function interface {
	declare() (*pb.Tool, error)
	run(ctx context.Context, call *pb.Call) (any, error)
	// encode returns a result's JSON and, if that is not what its undo gets, the undo's.
	encode(result any) (output, undo []byte, err error)
}

// Func makes a function a tool of one transaction. Its arguments A and result R
// travel as JSON. It needs exactly one of Undo, ReadOnly, Deferred and Irreversible.
//
// A transaction's functions run one at a time, on any goroutine, except that
// ReadOnly ones may run beside each other.
type Func[A, R any] struct {
	Name        string
	Description string
	// Schema is a JSON Schema for the arguments, or empty.
	Schema string

	Do func(ctx context.Context, args A) (R, error)
	// Undo takes Do back, given its stored result. It may run more than once.
	Undo func(ctx context.Context, args A, result R) error
	// ReadOnly says that Do changes nothing.
	ReadOnly bool
	// Serial keeps a ReadOnly function from running beside others of its transaction.
	Serial bool
	// Deferred runs Do only after the commit.
	Deferred bool
	// Irreversible says that Do cannot be taken back.
	Irreversible bool

	// Idempotent says that calls of Do with the same [Key] act once.
	Idempotent bool
	// UndoByKey says that Undo finds the effect by [Key]. It is then also run,
	// with a zero result, when the outcome of Do is unknown.
	UndoByKey bool
	// Timeout limits one try. 0 is the node's setting.
	Timeout time.Duration
	// Tries limits how often Do is tried. 0 is 3.
	Tries uint32
	// Locks are taken before Do runs, and held until the transaction ends or goes
	// idle. Each is a template, such as "order:${args.order_id}".
	Locks []string

	// A call is held until a person approves the commit if Approval is set, its
	// arguments match the JSON Schema ApprovalSchema, or ApprovalIf returns true.
	// If ApprovalIf fails or panics, the step fails and Do is not called.
	Approval       bool
	ApprovalSchema string
	ApprovalIf     func(ctx context.Context, args A) (bool, error)
}

func (f Func[A, R]) toolName() string { return f.Name }

func (f Func[A, R]) declare() (*pb.Tool, error) {
	tool := &pb.Tool{
		Name: f.Name, Description: f.Description, InputSchemaJson: f.Schema,
		Idempotent: f.Idempotent, UndoByKey: f.UndoByKey, Tries: f.Tries,
		Locks: f.Locks, Concurrent: f.ReadOnly && !f.Serial,
		Approval: f.Approval, ApprovalSchemaJson: f.ApprovalSchema, ApprovalAsked: f.ApprovalIf != nil,
		TimeoutMs: uint32(min(math.Ceil(float64(f.Timeout)/float64(time.Millisecond)), math.MaxUint32)),
	}
	kinds := 0
	for kind, chosen := range map[pb.ToolKind]bool{
		pb.ToolKind_TOOL_KIND_REVERSIBLE:   f.Undo != nil,
		pb.ToolKind_TOOL_KIND_READ_ONLY:    f.ReadOnly,
		pb.ToolKind_TOOL_KIND_DEFERRED:     f.Deferred,
		pb.ToolKind_TOOL_KIND_IRREVERSIBLE: f.Irreversible,
	} {
		if chosen {
			tool.Kind = kind
			kinds++
		}
	}
	_, keptByPointer := any(*new(R)).(kept)
	switch {
	case f.Do == nil:
		return nil, fmt.Errorf("%q has no Do function", f.Name)
	case kinds == 0:
		return nil, fmt.Errorf("%q does not say how it is taken back: give it an Undo, or set ReadOnly or Irreversible", f.Name)
	case kinds > 1:
		return nil, fmt.Errorf("%q has more than one of Undo, ReadOnly, Deferred and Irreversible", f.Name)
	case f.UndoByKey && f.Undo == nil:
		return nil, fmt.Errorf("%q has UndoByKey and no Undo", f.Name)
	case keptByPointer:
		return nil, fmt.Errorf("%q returns a pointer to a Kept, and must return the Kept itself", f.Name)
	case f.Timeout < 0:
		return nil, fmt.Errorf("%q has a negative Timeout", f.Name)
	}
	return tool, nil
}

func (f Func[A, R]) run(ctx context.Context, call *pb.Call) (any, error) {
	var args A
	if err := decode(call.ArgumentsJson, &args); err != nil {
		return nil, Refused(fmt.Errorf("invalid arguments: %w", err))
	}
	switch {
	case call.AskApproval && f.ApprovalIf == nil:
		return nil, fmt.Errorf("%w: %q no longer has an ApprovalIf", ErrChanged, f.Name)
	case call.AskApproval:
		return f.ApprovalIf(ctx, args)
	case !call.Undo:
		return f.Do(ctx, args)
	case f.Undo == nil:
		return nil, Refused(fmt.Errorf("%w: %q no longer has an Undo", ErrChanged, f.Name))
	}
	var result R
	if err := decodeForUndo(call.ResultJson, &result); err != nil {
		return nil, Refused(fmt.Errorf("the stored result does not fit Undo: %w", err))
	}
	return nil, f.Undo(ctx, args, result)
}

func (f Func[A, R]) encode(result any) (output, undo []byte, err error) {
	typed, _ := result.(R) // a nil interface stays nil
	whole, err := jsonval.Marshal(result)
	output = whole
	if parts, ok := any(&typed).(kept); ok && err == nil {
		output, err = jsonval.Marshal(parts.shown())
		if f.Undo != nil {
			undo = whole
		}
	}
	switch size := len(output) + len(undo); {
	case err != nil:
		err = fmt.Errorf("the result is not JSON: %w", err)
	case !utf8.Valid(whole):
		err = errors.New("the result is not UTF-8")
	case size > maxOutputBytes:
		err = fmt.Errorf("the result has %d bytes, and the limit is 8 MiB", size)
	case f.Undo != nil && !f.UndoByKey:
		err = lossless.Check(typed, whole)
	}
	return output, undo, err
}

// decode reads JSON into v and keeps every digit. Empty text leaves v alone.
func decode(text string, v any) error {
	if text == "" {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(v)
}

type callKey struct{}

func callOf(ctx context.Context) *pb.Call {
	call, _ := ctx.Value(callKey{}).(*pb.Call)
	return call
}

// ContextWithKey lets a test call a Do or an Undo directly: [Key] returns key
// or, if that is empty, a random one. Give both the same context to have them share it.
func ContextWithKey(ctx context.Context, key string) context.Context {
	key = cmp.Or(key, uuid.New().String())
	return context.WithValue(ctx, callKey{}, &pb.Call{Key: key, UndoKey: key + "-undo"})
}

// Key returns the idempotency key of the call that a Do or Undo was given ctx
// for. It is the same for every try and for the undo, also after a crash.
func Key(ctx context.Context) string { return callOf(ctx).GetKey() }

// UndoKey is like [Key], for a request that the undo itself sends.
func UndoKey(ctx context.Context) string { return callOf(ctx).GetUndoKey() }
