package folder

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// hunk puts lines in place of those from start to end.
type hunk struct {
	start, end int
	lines      []string
}

func hunks(from, to []string, offset, depth int) (all []hunk) {
	const maxDepth = 100
	for _, d := range lcs.DiffLines(from, to) {
		// The library gives up after a hundred differences, and calls all between them one.
		if size := d.End - d.Start; size > 1 && d.ReplEnd-d.ReplStart > 1 && size < len(from) && depth < maxDepth {
			all = append(all, hunks(from[d.Start:d.End], to[d.ReplStart:d.ReplEnd], offset+d.Start, depth+1)...)
		} else {
			all = append(all, hunk{offset + d.Start, offset + d.End, to[d.ReplStart:d.ReplEnd]})
		}
	}
	return all
}

// Merge takes a step's change, from before to after, out of a text that others have changed since.
// It reports false if they have changed the same lines, if it is no text, or if lines repeat so that
// the result would not show that it is one: an undo that ran again after a crash would then spoil it.
func Merge(before, after, now []byte) (merged []byte, ok bool) {
	if merged, ok = mergeOnce(before, after, now); !ok {
		return nil, false
	} else if again, ok := mergeOnce(before, after, merged); ok && !bytes.Equal(again, merged) {
		return nil, false
	}
	return merged, true
}

func mergeOnce(before, after, now []byte) (merged []byte, ok bool) {
	var lines [3][]string
	for i, text := range [][]byte{before, after, now} {
		if bytes.IndexByte(text, 0) >= 0 {
			return nil, false
		}
		lines[i] = slices.Collect(strings.Lines(string(text)))
	}
	base := lines[1]
	ours, theirs := hunks(base, lines[0], 0, 0), hunks(base, lines[2], 0, 0)
	merged, done := []byte{}, 0
	put := func(some []string) {
		for _, line := range some {
			if len(merged) > 0 && merged[len(merged)-1] != '\n' {
				merged = append(merged, '\n')
			}
			merged = append(merged, line...)
		}
	}
	apply := func(from *[]hunk) {
		h := (*from)[0]
		put(base[done:h.start])
		put(h.lines)
		done, *from = h.end, (*from)[1:]
	}
	for len(ours) > 0 || len(theirs) > 0 {
		switch {
		case len(ours) == 0:
			apply(&theirs)
		case len(theirs) == 0:
			apply(&ours)
		case ours[0].start == theirs[0].start && ours[0].end == theirs[0].end && holds(theirs[0].lines, ours[0].lines):
			ours = ours[1:] // it is back already, perhaps with lines of theirs around it
		case ours[0].repeats(theirs[0]):
			return nil, false
		case ours[0].end <= theirs[0].start:
			apply(&ours)
		case theirs[0].end <= ours[0].start:
			apply(&theirs)
		case theirs[0].start == theirs[0].end:
			first, second := ours[0].split(base, theirs[0].start)
			ours = slices.Concat([]hunk{first}, ours[1:])
			apply(&ours)
			apply(&theirs)
			ours = slices.Insert(ours, 0, second)
		default:
			return nil, false
		}
	}
	put(base[done:])
	// Where lines repeat, what is back already may not be seen to be. Putting it back again leads away from before.
	if !bytes.Equal(merged, now) && distance(lines[0], slices.Collect(strings.Lines(string(merged)))) > distance(lines[0], lines[2]) {
		return nil, false
	}
	return merged, true
}

// distance counts the lines that go and come between two texts.
func distance(from, to []string) (n int) {
	for _, h := range hunks(from, to, 0, 0) {
		n += h.end - h.start + len(h.lines)
	}
	return n
}

// hasWords is false for blanks and brackets, which could be anywhere by chance.
func hasWords(line string) bool {
	return strings.ContainsFunc(line, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
}

// repeats reports that two hunks meet and put in the same line, as when somebody has put back a part.
func (h hunk) repeats(other hunk) bool {
	if h.end < other.start || other.end < h.start {
		return false
	}
	sorted := slices.Sorted(slices.Values(other.lines))
	return slices.ContainsFunc(h.lines, func(line string) bool {
		_, found := slices.BinarySearch(sorted, line)
		return found && hasWords(line)
	})
}

// holds reports that some lines are among others, in order.
func holds(all, some []string) bool {
	if !slices.ContainsFunc(some, hasWords) {
		return slices.Equal(all, some)
	}
	for _, line := range all {
		if len(some) > 0 && line == some[0] {
			some = some[1:]
		}
	}
	return len(some) == 0
}

// split makes room for lines that somebody has added inside a hunk. It counts what is
// no blank, so that after a formatter they stay behind the same code.
func (h hunk) split(base []string, at int) (first, second hunk) {
	cut := at - h.start
	if len(h.lines) != h.end-h.start {
		weight := func(lines ...string) (n int) {
			for word := range strings.FieldsSeq(strings.Join(lines, " ")) {
				n += len(word)
			}
			return n
		}
		wanted := weight(base[h.start:at]...) * weight(h.lines...) / max(weight(base[h.start:h.end]...), 1)
		for cut = 0; cut < len(h.lines) && wanted > 0; cut++ {
			wanted -= weight(h.lines[cut])
		}
	}
	return hunk{h.start, at, h.lines[:cut]}, hunk{at, h.end, h.lines[cut:]}
}
