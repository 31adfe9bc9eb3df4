package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/modeltools"
	"github.com/agenttx-go/agenttx/internal/spelling"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// Models use an id twice, or none at all. So an id alone proves nothing: only
// a write that still stands, under an id that has named nothing else, is a repeat.

// repeatOf returns the answer to a model's call that must not run again, or nil.
func (s *session) repeatOf(tx *store.Tx, call *record.Call) *txn.Outcome {
	if call.ModelCallId == "" {
		return nil
	}
	known := tx.ModelCall(call.ModelCallId)
	if known.Reused || known.Entry == 0 || known.Digest != call.ModelDigest {
		return nil
	}
	standing := tx.At(tx.StandIn(tx.Entry(known.Entry)))
	if standing.LookUp || standing.Call.GetModelCallId() != call.ModelCallId || standing.Call.GetModelDigest() != call.ModelDigest {
		return nil
	}
	return &txn.Outcome{
		FirstStep: standing.Step, FirstEntry: standing.Id, Next: s.state.Next, Constraints: s.state.Constraints, Repeated: true, Recalled: true,
	}
}

// noteModelCall records what a model's id has named, and the entry that it became, if any.
func noteModelCall(tx *store.Tx, call *record.Call, entry uint32) {
	if call.ModelCallId == "" {
		return
	}
	known := tx.ModelCall(call.ModelCallId)
	known.Reused = known.Reused || known.Digest != "" && known.Digest != call.ModelDigest
	known.Digest, known.Entry = call.ModelDigest, cmp.Or(entry, known.Entry)
	tx.SetModelCall(call.ModelCallId, known)
}

// Shown are the tools that a transaction's model may call.
func (b *Toolbox) Shown(set *record.Toolset) []string {
	if set.ModelTools != nil {
		return set.ModelTools.Names
	}
	return b.Names(set)
}

// toolFor finds a call's tool, or returns the hint that says there is none.
func (b *Toolbox) toolFor(tx *store.Tx, call *record.Call) (*tool, hints.Hint) {
	found, byModel := b.findIn(tx, call.Tool, call.Declared), call.ModelDigest != ""
	if found != nil && (!byModel || slices.Contains(b.Shown(tx.Toolset()), call.Tool)) {
		return found, hints.Hint{}
	}
	known := b.Names(tx.Toolset())
	if byModel {
		known = modeltools.Names(b.Shown(tx.Toolset()))
	}
	advice := "List the tools and use one of their names."
	// The nearest name would be that of another database.
	if database, writes := strings.CutSuffix(call.Tool, ".execute"); writes && slices.Contains(known, database+".query") {
		advice = "That database can only be read."
	} else if near, found := spelling.Nearest(call.Tool, known); found {
		advice = fmt.Sprintf("Use '%s' if you meant that, or list the tools.", near)
	}
	return nil, hints.New(hints.UnknownTool, "", "", fmt.Sprintf("There is no tool named '%s'. %s", call.Tool, advice))
}
