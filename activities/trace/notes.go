package trace

import (
	"strconv"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
)

// The store keeps a name's notes as one list, newest first, so an early note
// lies behind all the later ones. A label is therefore a tree of short lists.
// Its own list has the first note of each span of 2^15 steps. The other notes of
// a span go under the span's name, where the same is done with shorter spans.
// A label that occurs once is one note, and no list has more than 32.
var spanBits = [...]int{15, 10, 5}

func spanName(label string, step uint32, bits int) string {
	return "-" + strconv.Itoa(bits) + " " + strconv.Itoa(int(step>>bits)) + " " + label // no label starts with a dash
}

// note indexes a standing step under a label.
func note(tx *store.Tx, label string, entry *record.Entry) {
	name := label
	for _, bits := range spanBits {
		if last := tx.Noted(name, entry.Step); last == 0 || last>>bits != entry.Step>>bits {
			break
		}
		name = spanName(label, entry.Step, bits)
	}
	tx.Note(name, entry)
}

// noted is the latest standing step before `before` that has a label, or 0.
func noted(tx *store.Tx, label string, before uint32) uint32 {
	latest := tx.Noted(label, before)
	for i, step := 0, latest; i < len(spanBits) && step > 0; i++ {
		step = tx.Noted(spanName(label, step, spanBits[i]), before)
		latest = max(latest, step)
	}
	return latest
}
