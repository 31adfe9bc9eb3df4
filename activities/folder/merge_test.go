package folder

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMerge(t *testing.T) {
	for _, c := range []struct{ before, after, now, want string }{
		{"a b c ", "a B c ", "a B mine c ", "a b mine c "},
		{"a b c ", "a B c ", "a B C ", "a b C "},
		{"a b c ", "a c ", "a c mine ", "a b c mine "},
		{"a b c ", "A B C ", "A mine B C ", "a mine b c "},
		{"f(x,y) g ", "f(x, y) G ", "f(x, y) mine G ", "f(x,y) mine g "},
		{"a b", "a B ", "a B mine ", "a b mine "},
		{"a b c ", "a B c ", "mine a b c ", "mine a b c "},
		{"a b c ", "a B c ", "a mine c ", "clash"},
		{"a b c ", "a B c ", "a c ", "clash"},
		{"a ", "a new ", "a newer ", "clash"},
		{"a } b ", "a b ", "a if{ } b ", "clash"},
		{"a ", "a x ", "a x x ", "clash"},
		{"a x y b ", "a b ", "a x b ", "clash"},
		{"a x b ", "a y b ", "a x y b ", "clash"},
		{"a\x00 b ", "a\x00 B ", "mine a\x00 B ", "clash"},
	} {
		lines := func(text string) []byte { return []byte(strings.ReplaceAll(text, " ", "\n")) }
		merged, ok := Merge(lines(c.before), lines(c.after), lines(c.now))
		if !ok {
			merged = []byte("clash")
		}
		require.Equal(t, string(lines(c.want)), string(merged), c)
	}
}

func TestAddedLinesAlwaysStayAndAnUndoCanRunTwice(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var before, after []string
		for i := range 1 + random.IntN(600) {
			line := fmt.Sprintln("line", i)
			before = append(before, line)
			after = append(after, [][]string{{line}, {line}, {line}, {}, {"changed " + line}, {line, "after " + line}}[random.IntN(6)]...)
		}
		now := slices.Insert(slices.Clone(after), random.IntN(len(after)+1), "mine\n")
		text := func(lines []string) []byte { return []byte(strings.Join(lines, "")) }
		merged, ok := Merge(text(before), text(after), text(now))
		require.True(t, ok, seed)
		require.Equal(t, string(text(before)), strings.Replace(string(merged), "mine\n", "", 1), seed)
		require.Contains(t, string(merged), "mine\n")
		if again, ok := Merge(text(before), text(after), merged); ok {
			require.Equal(t, string(merged), string(again), seed)
		}
	}
}

func FuzzIgnore(f *testing.F) {
	f.Add("!\n/\n[\n\\\n**/\n{", "a/b")
	f.Fuzz(func(t *testing.T, text, name string) {
		r := (*rules)(nil).with(text, "", "")
		r.ignore(name, true)
		require.True(t, r.with("*", "", "").ignore("a", false), "the inner file decides")
	})
}

func TestWhereLinesRepeatNoneIsLostOrDoubled(t *testing.T) {
	clashes := 0
	for seed := range uint64(20000) {
		random := rand.New(rand.NewPCG(seed, 0))
		some := func(count int) (lines []string) {
			for range count {
				lines = append(lines, []string{"}\n", "\n", fmt.Sprintln(random.Uint64()), fmt.Sprintln(random.Uint64())}[random.IntN(4)])
			}
			return lines
		}
		before, at := some(15), random.IntN(12)
		after := slices.Replace(slices.Clone(before), at, at+random.IntN(3), some(random.IntN(4))...)
		added := append([]string{"mine\n"}, some(random.IntN(3))...)
		now := slices.Insert(slices.Clone(after), random.IntN(len(after)+1), added...)
		text := func(lines []string) []byte { return []byte(strings.Join(lines, "")) }
		merged, ok := Merge(text(before), text(after), text(now))
		if !ok {
			clashes++
			continue
		}
		// Nothing can tell what was added from what was put back, if it makes the earlier text.
		if !slices.Equal(before, slices.DeleteFunc(now, func(line string) bool { return line == "mine\n" })) {
			require.ElementsMatch(t, slices.Concat(before, added), slices.Collect(strings.Lines(string(merged))), seed)
		}
		if again, ok := Merge(text(before), text(after), merged); ok {
			require.Equal(t, string(merged), string(again), seed)
		}
	}
	require.Less(t, clashes, 200, "one in a hundred")
}
