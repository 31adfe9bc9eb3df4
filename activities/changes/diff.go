package changes

import (
	"bytes"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Describe is the change as a diff shows it, but for what only the node's tools and deliveries can tell.
func (c Change) Describe(tx *store.Tx) *agenttxv1.Change {
	shown := &agenttxv1.Change{Kind: c.Kind, Name: strings.ToValidUTF8(c.Name, "\uFFFD"), StepId: c.Step, Residue: c.Leftover}
	fit := func(text string) string { return cut(shown, text) }
	value := func(v Value) *string {
		if !v.Exists {
			return nil
		}
		_, _, text := builtin.Show(string(c.Write.Key), v.Bytes)
		return new(fit(text))
	}
	switch {
	case c.Write != nil && c.Write.Added:
		shown.Added = string(c.Write.Value)
	case c.Write != nil:
		shown.Before, shown.After, shown.BeforeUnknown = value(c.Before), value(c.After), c.Write.Before == nil
	case c.Effect != nil:
		shown.ArgumentsJson = fit(c.Effect.Payload)
	case c.Kind == File:
		shown.FileAction, shown.UnifiedDiff = c.fileAction(), fit(c.unified())
	case c.Kind == Held:
		shown.ArgumentsJson = fit(c.Arguments(tx))
	default:
		shown.ArgumentsJson, shown.OutputJson = fit(c.Arguments(tx)), fit(c.Entry.Output)
	}
	return shown
}

func cut(shown *agenttxv1.Change, text string) string {
	const maxBytes = 256 << 10
	kept := strings.ToValidUTF8(text[:min(len(text), maxBytes)], "")
	shown.OmittedBytes += uint64(len(text) - len(kept))
	return kept
}

// Rows yields a statement's rows, after skipping some, or says why it cannot. A revert has them the other way round.
func (c Change) Rows(ctx context.Context, tx *store.Tx, databases map[string]tools.Database, skip int, yield func(*agenttxv1.Change) bool) (problem string) {
	rows := c.Entry.Rows
	if databases[rows.Database] == nil {
		return "the node no longer writes to that database"
	}
	return databases[rows.Database].Rows(ctx, rows.Key, skip, func(row tools.RowChange) bool {
		shown := &agenttxv1.Change{Kind: Row, Name: strings.ToValidUTF8(row.Name, "\uFFFD"), StepId: c.Step, Held: c.Kind == Held}
		if tx.Header.Reverts != "" {
			row.Before, row.After = row.After, row.Before
		}
		if row.Before != "" {
			shown.Before = new(cut(shown, row.Before))
		}
		if row.After != "" {
			shown.After = new(cut(shown, row.After))
		}
		return yield(shown)
	})
}

func (c Change) fileAction() string {
	switch {
	case !c.Before.Exists:
		return "created"
	case !c.After.Exists:
		return "deleted"
	}
	return "changed"
}

func (c Change) unified() string {
	labels := [2]string{"/dev/null", "/dev/null"}
	for i, side := range []Value{c.Before, c.After} {
		if !utf8.Valid(side.Bytes) || bytes.IndexByte(side.Bytes, 0) >= 0 {
			return ""
		} else if side.Exists {
			// A line break in a name must not start a line of the diff.
			labels[i] = "ab"[i:i+1] + "/" + strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace(c.Name)
		}
	}
	return udiff.Unified(labels[0], labels[1], string(c.Before.Bytes), string(c.After.Bytes))
}
