package changes

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Describe is the change as a diff shows it, but for what only the node's tools and deliveries can tell.
func (c Change) Describe(tx *store.Tx, files *builtin.Set) *agenttxv1.Change {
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
	case c.Uncaptured:
		shown.FileAction, shown.FileNote = "not captured", "it was made, changed or removed, and that cannot be undone"
	case c.Kind == File:
		shown.FileAction = c.Edit.Action()
		shown.UnifiedDiff, shown.FileNote = c.unified(tx, files)
		shown.UnifiedDiff, shown.FileNote = fit(shown.UnifiedDiff), fit(shown.FileNote)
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

// unified also notes what a diff of lines cannot show.
func (c Change) unified(tx *store.Tx, files *builtin.Set) (diff, note string) {
	before, after := c.Edit.Before, c.Edit.After
	if before.Kind == after.Kind && before.Mode != after.Mode && after.Mode != 0 {
		note = fmt.Sprintf("its mode %04o became %04o", before.Mode.Perm(), after.Mode.Perm())
	}
	if before.Kind == after.Kind && before.Hash == after.Hash {
		return "", note
	} else if before.Ignored || after.Ignored || files.Ignored(tx.Header.Root, c.Name) {
		return "", "git ignores it, so what is in it is not shown"
	}
	labels, texts := [2]string{"/dev/null", "/dev/null"}, [2]string{}
	for i, side := range []folder.Node{before, after} {
		contents, err := files.Keeper.Contents(side)
		switch {
		case err != nil:
			return "", err.Error()
		case side.Kind == folder.Dir:
			note = "a folder"
		case side.Kind == folder.Link:
			note = fmt.Sprintf("a link to %q", contents)
		case !utf8.Valid(contents) || bytes.IndexByte(contents, 0) >= 0:
			return "", note
		case side.Kind == folder.File:
			// A line break in a name must not start a line of the diff.
			labels[i], texts[i] = "ab"[i:i+1]+"/"+strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace(c.Name), string(contents)
		}
	}
	return udiff.Unified(labels[0], labels[1], texts[0], texts[1]), note
}
