package client

import (
	"errors"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Kept is a result type for a [Func] or an [Action], which keeps what an undo needs
// apart from what others read. The Undo gets both parts.
type Kept[S, U any] struct {
	// Shown is the step's output: for the model, for references and for `agenttx inspect`.
	Shown S `json:"shown"`
	// ForUndo reaches nothing but the Undo. It is zero in what a saga's [Step] returns.
	ForUndo U `json:"for_undo"`
}

// kept is a pointer to a [Kept] of any types.
type kept interface {
	// shown points to that part.
	shown() any
}

func (k *Kept[S, U]) shown() any { return &k.Shown }

// decodeShown reads a step's output into the result that it came from.
func decodeShown(output string, result any) error {
	if parts, ok := result.(kept); ok {
		result = parts.shown()
	}
	return decode(output, result)
}

// decodeForUndo reads what the node has stored for an undo.
func decodeForUndo(stored string, result any) error {
	// Given zeros, the undo would seem to succeed.
	if _, ok := result.(kept); ok && stored != "" && jsonval.Parse(stored).Get("for_undo") == nil {
		return errors.New("the step ran before its function returned a Kept")
	}
	return decode(stored, result)
}
