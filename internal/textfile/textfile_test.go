package textfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDecode(t *testing.T) {
	for name, raw := range map[string]string{
		"UTF-8":             "aé",
		"UTF-8 with a mark": "\xef\xbb\xbfaé",
		"UTF-16 LE":         "\xff\xfea\x00\xe9\x00",
		"UTF-16 BE":         "\xfe\xff\x00a\x00\xe9",
	} {
		text, err := Decode([]byte(raw))
		require.NoError(t, err, name)
		require.Equal(t, "aé", string(text), name)
	}
}

func TestReadRefusesOtherEncodingsByName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plan.json")
	for name, raw := range map[string]string{
		"Windows-1252":          "a\xe9",
		"UTF-16 without a mark": "a\x00b\x00",
	} {
		require.NoError(t, os.WriteFile(path, []byte(raw), 0o600))
		_, err := Read(path)
		require.EqualError(t, err, path+": the text is not UTF-8: save the file as UTF-8", name)
	}
}
