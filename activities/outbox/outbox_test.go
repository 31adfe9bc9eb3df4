package outbox

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A crash can stop an append after any byte, and another transaction can append before it is taken up again.
func TestEachLineIsWrittenOnceWhereverACrashFalls(t *testing.T) {
	mine := [][]byte{Line("t1", 1, "mail", `{"n":9007199254740993}`, "a"), Line("t1", 2, "mail", `"<b>"`, "b")}
	earlier, theirs := Line("t0", 1, "mail", "1", "a"), Line("t2", 1, "mail", "2", "a")
	whole, since := bytes.Join(mine, nil), int64(len(earlier))

	for written := range len(whole) + 1 {
		file := &File{Path: filepath.Join(t.TempDir(), "outbox.jsonl")}
		require.NoError(t, os.WriteFile(file.Path, append(bytes.Clone(earlier), whole[:written]...), 0o600))
		require.NoError(t, file.Append([][]byte{theirs}, nil, func(int64) error { return nil }))
		require.NoError(t, file.Append(mine, &since, nil))

		text, err := os.ReadFile(file.Path)
		require.NoError(t, err)
		require.ElementsMatch(t, [][]byte{earlier, mine[0], mine[1], theirs, {}}, bytes.SplitAfter(text, []byte("\n")), "after %d bytes", written)
	}
}

func TestSomebodyElsesLastLineIsKept(t *testing.T) {
	file, line := &File{Path: filepath.Join(t.TempDir(), "outbox.jsonl"), Sync: true}, Line("t", 1, "c", "null", "k")
	require.NoError(t, os.WriteFile(file.Path, []byte("a note"), 0o600))
	require.NoError(t, file.Append([][]byte{line}, nil, func(size int64) error { require.EqualValues(t, 7, size); return nil }))
	text, err := os.ReadFile(file.Path)
	require.NoError(t, err)
	require.Equal(t, "a note\n"+string(line), string(text))
}
