package trace

import (
	"slices"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
)

// Every step pays for the index and only a failure gains from it, so two kinds
// of output are searched instead. Both are bounded, and with them a trace's cost.
const (
	// Most transactions are short and their steps small. Of the first earlySteps,
	// only those over smallBytes are indexed, and they are noted as large.
	earlySteps = 128
	smallBytes = 16 << 10
	largeLabel = "large"

	// An output with more than maxLabels or maxValues is indexed that far and
	// noted as wide. The latest maxWide of those are searched.
	maxLabels = 256
	maxValues = 16 * maxLabels
	maxWide   = 32
	wideLabel = "wide"
)

// Index notes a standing step's output, so that a copy of it can be traced.
func Index(tx *store.Tx, entry *record.Entry) {
	if entry.Step <= earlySteps {
		if len(entry.Output)+len(entry.Call.GetArguments())+len(entry.Call.GetContext()) <= smallBytes {
			return
		}
		note(tx, largeLabel, entry)
	}
	labels, values := map[string]bool{"": true}, 0
	for label := range labelled(entry) {
		values++
		if values > maxValues || len(labels) > maxLabels && !labels[label] {
			note(tx, wideLabel, entry)
			return
		}
		if !labels[label] {
			labels[label] = true
			note(tx, label, entry)
		}
	}
}

// copiedFrom finds the latest output before `step` that a text, under a name, is a copy of.
func (j *journal) copiedFrom(step uint32, name, text string) (source place, found bool) {
	labels := copyLabels(name, text)
	if len(labels) == 0 {
		return place{}, false
	}
	// search makes a step the source if its output has the value.
	search := func(step uint32) {
		for label, node := range labelled(j.at(step).Entry) {
			if j.passed() {
				return
			}
			if slices.Contains(labels, label) {
				source = placeOf(step, node)
				return
			}
		}
	}
	var indexed uint32
	for _, label := range labels {
		indexed = max(indexed, noted(j.tx, label, step))
	}
	if indexed > 0 {
		search(indexed)
	}
	for wide, i := step, 0; i < maxWide; i++ {
		wide = noted(j.tx, wideLabel, wide)
		if wide <= source.step {
			break
		}
		search(wide)
	}
	early := min(step-1, earlySteps)
	for large := early + 1; early > source.step; early-- {
		if large > early {
			large = noted(j.tx, largeLabel, large)
		}
		if early != large {
			search(early)
		}
	}
	return source, source.step > 0
}

// NoteFile records that a standing step wrote a file.
func NoteFile(tx *store.Tx, entry *record.Entry, path string) { note(tx, "file "+path, entry) }

// FileWriter is the latest step before `step` that wrote a file, or 0.
func FileWriter(tx *store.Tx, step uint32, path string) uint32 { return noted(tx, "file "+path, step) }

// NoteSeen records that a standing step has read or written all of a file, as its entry's Found says.
func NoteSeen(tx *store.Tx, entry *record.Entry, path string) { note(tx, "seen "+path, entry) }

// FileSeer is the latest such step before `step`, or 0.
func FileSeer(tx *store.Tx, step uint32, path string) uint32 { return noted(tx, "seen "+path, step) }
