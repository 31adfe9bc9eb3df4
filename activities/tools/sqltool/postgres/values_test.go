package postgres

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/tools/sqltool/rows"
)

func FuzzParseRecord(f *testing.F) {
	for _, text := range []string{"", `"`, `\`, `""\\`, "(a,b)", `(,"x`, "é ,"} {
		f.Add(text)
	}
	columns := []rows.Column{{Kind: rows.Text}, {Kind: rows.Text}, {Kind: rows.Bytes}}
	f.Fuzz(func(t *testing.T, text string) {
		parseRecord([]byte(text), columns)
		row, ok := parseRecord([]byte(`("`+strings.NewReplacer(`"`, `""`, `\`, `\\`).Replace(text)+`",,"\\x00ff")`), columns)
		require.True(t, ok)
		require.Equal(t, []rows.Value{rows.Text.Of(text), "", rows.Bytes.Of("\x00\xff")}, row.Values())
	})
}
