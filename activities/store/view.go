package store

import (
	"iter"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/store/record"
)

// View is the data as one step sees it: the latest commit under the
// transaction's own writes. It records what the step does, for AppendStep.
type View struct {
	tx        *Tx
	footprint *record.Footprint
	written   map[string]*record.Write
	// sources are the steps whose writes this one read.
	sources []uint32
}

// NewView starts the view of the next step.
func (tx *Tx) NewView() *View {
	return &View{tx: tx, footprint: &record.Footprint{}, written: map[string]*record.Write{}}
}

// Get reads a key.
func (v *View) Get(key string) (value []byte, found bool) {
	seen, committed := v.see(key)
	if committed {
		v.footprint.Reads = append(v.footprint.Reads, []byte(key))
	}
	return seen.value, seen.live
}

// see also reports whether the row depends on the committed one.
func (v *View) see(key string) (seen row, committed bool) {
	write := v.own(key)
	committed = write == nil || write.Added
	if committed {
		seen = v.tx.committed().row(key)
	}
	if write != nil {
		seen = seen.after(write, 0)
	}
	return seen, committed
}

// own returns the transaction's latest standing write of a key, or nil.
func (v *View) own(key string) *record.Write {
	if write := v.written[key]; write != nil {
		return write
	}
	writer := v.tx.latest(txWrite + key)
	if writer.step == 0 {
		return nil
	}
	v.sources = append(v.sources, writer.step)
	return v.tx.writeOf(writer, key)
}

func (tx *Tx) writeOf(writer mark, key string) *record.Write {
	writes := tx.Footprint(writer.entry).Writes
	return writes[slices.IndexFunc(writes, func(w *record.Write) bool { return string(w.Key) == key })]
}

// Put writes a key.
func (v *View) Put(key string, value []byte) { v.change(&record.Write{Key: []byte(key), Value: value}) }

// Delete removes a key.
func (v *View) Delete(key string) { v.change(&record.Write{Key: []byte(key), Deleted: true}) }

// Has reports whether a key exists, without reading it.
func (v *View) Has(key string) bool { seen, _ := v.see(key); return seen.live }

func (v *View) change(write *record.Write) {
	if earlier := v.written[string(write.Key)]; earlier != nil {
		earlier.Value, earlier.Deleted, earlier.Added = write.Value, write.Deleted, write.Added
		return
	}
	v.written[string(write.Key)] = write
	v.footprint.Writes = append(v.footprint.Writes, write)
}

// Scan visits, in order, the keys that have the prefix and sort after `after`, until visit returns false.
func (v *View) Scan(prefix, after string, visit func(key string, value []byte) bool) {
	scanned := &record.Range{Prefix: []byte(prefix), After: []byte(after)}
	v.footprint.Scans = append(v.footprint.Scans, scanned)

	d := v.tx.committed()
	sources := append(d.pendingKeysIn(scanned), d.storedKeysIn(scanned, d.clock), v.tx.keysIn(v.tx.prefix+txWrite, scanned), v.unstoredKeysIn(scanned))
	for key := range merge(sources) {
		// A scan's range shows what it depends on, so it need not name every writer, as a read must.
		const enoughToTrace = 1024
		kept := max(len(v.sources), enoughToTrace)
		seen, _ := v.see(key)
		v.sources = v.sources[:min(len(v.sources), kept)]
		if seen.live && !visit(key, seen.value) {
			scanned.Last = []byte(key)
			return
		}
	}
}

func firstKey(r *record.Range) string { return max(string(r.Prefix), string(r.After)+"\x00") }

func within(r *record.Range, key string) bool {
	return strings.HasPrefix(key, string(r.Prefix)) && key > string(r.After) && (len(r.Last) == 0 || key <= string(r.Last))
}

// keysIn lists the stored keys of a range, in a part of the store.
func (b *batch) keysIn(part string, r *record.Range) iter.Seq[string] {
	return func(yield func(string) bool) {
		prefix := string(r.Prefix)
		from, fits := strings.CutPrefix(firstKey(r), prefix)
		if !fits {
			return
		}
		for rest := range b.scan(part+prefix, from, oldestFirst) {
			if !within(r, prefix+rest) || !yield(prefix+rest) {
				return
			}
		}
	}
}

func (v *View) unstoredKeysIn(r *record.Range) iter.Seq[string] {
	fresh := v.tx.freshWrites
	start, _ := slices.BinarySearch(fresh, firstKey(r))
	var keys []string
	for i := start; i < len(fresh) && within(r, fresh[i]); i++ {
		keys = append(keys, fresh[i])
	}
	for key := range v.written {
		if within(r, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Values(slices.Compact(keys))
}

// merge joins sorted sequences into one without repeats.
func merge(sources []iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		type head struct {
			key  string
			next func() (string, bool)
		}
		var heads []head
		for _, source := range sources {
			next, stop := iter.Pull(source)
			defer stop()
			if key, ok := next(); ok {
				heads = append(heads, head{key, next})
			}
		}
		for len(heads) > 0 {
			least := slices.MinFunc(heads, func(a, b head) int { return strings.Compare(a.key, b.key) }).key
			if !yield(least) {
				return
			}
			live := heads[:0]
			for _, h := range heads {
				more := true
				if h.key == least {
					h.key, more = h.next()
				}
				if more {
					live = append(live, h)
				}
			}
			heads = live
		}
	}
}

// Stage queues an effect, unless the transaction has one with its key.
func (v *View) Stage(effect *record.Effect) {
	if earlier := v.tx.latest(effectIndex(effect.IdempotencyKey)).step; earlier != 0 {
		v.sources = append(v.sources, earlier)
	} else {
		v.Defer(effect)
	}
}

// Defer queues an effect for after commit.
func (v *View) Defer(effect *record.Effect) {
	v.footprint.Effects = append(v.footprint.Effects, effect)
}

func effectIndex(idempotencyKey string) string { return txIndex + hash("effect:"+idempotencyKey) }

// TooWide reports that the step wrote more keys than can be stored as one.
func (v *View) TooWide() bool {
	load := 0
	for key := range v.written {
		load += len(key) + 256
	}
	return load > 512<<10
}

// keep makes the step's writes and effects count for as long as its entry stands.
func (v *View) keep(m mark) {
	tx, footprint := v.tx, v.footprint
	if len(footprint.Reads)+len(footprint.Scans)+len(footprint.Writes)+len(footprint.Effects) == 0 {
		return
	}
	footprint.Clock = tx.committed().clock
	for _, write := range footprint.Writes {
		key := string(write.Key)
		previous, fresh := tx.push(txWrite+key, m)
		if !write.Added && (previous.step == 0 || tx.writeOf(previous, key).Added) {
			was := tx.committed().row(key)
			write.Earlier = &record.Earlier{Live: was.live, Value: was.value}
		}
		if fresh {
			at, _ := slices.BinarySearch(tx.freshWrites, key)
			tx.freshWrites = slices.Insert(tx.freshWrites, at, key)
		}
	}
	for _, effect := range footprint.Effects {
		effect.Step = m.step
		tx.push(effectIndex(effect.IdempotencyKey), m)
	}
	tx.write(txFootprint+small(m.entry), tx.encode(footprint))
}
