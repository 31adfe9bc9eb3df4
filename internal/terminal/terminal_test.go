package terminal

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLineEscapesOnlyWhatATerminalWouldActOnOrHide(t *testing.T) {
	const ordinary = `Zoë 東京 👩` + "\u200d" + `💻 C:\new`
	require.Equal(t, ordinary, Line(ordinary))
	require.Equal(t, `\u001b[2J\u000d\n\t\u007f\u009b\u202e\u2066\u2028\udb40\udc41�`, Line("\x1b[2J\r\n\t\x7f\u009b\u202e\u2066\u2028\U000e0041\x9b"))
	require.Equal(t, "東京…", Clip("東京都", 2))
	require.Equal(t, "東京", Clip("東京", 2))
	require.Equal(t, "ID", Argument("a; b", "ID"))
}

func FuzzLineKeepsTheMeaningOfJSON(f *testing.F) {
	f.Add("a\u202e\u009b\U000e0041\x7f\\")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		quoted, err := json.Marshal(text)
		require.NoError(t, err)
		var back string
		require.NoError(t, json.Unmarshal([]byte(Line(string(quoted))), &back))
		require.Equal(t, text, back)
	})
}
