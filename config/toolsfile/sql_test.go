package toolsfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMistakesInDatabasesAndStatementsAreNamed(t *testing.T) {
	const shop, tool = "databases: {shop: {url: sqlite:a.db}}\n", "tools:\n  - name: t\n    "
	for text, want := range map[string]string{
		"databases: {shop: sqlite:a.db}":                                                       "a database is a mapping",
		"databases: {shop: {url: 'mysql://u:hunter22@h/d'}}":                                   "must be postgres://… or sqlite:PATH",
		"databases: {shop: {url: 'postgres://u:hunter22%@h/d'}}":                               "percent-encoded",
		"databases: {shop: {url: 'sqlite:///a.db'}}":                                           "a file's path",
		"databases: {shop: {url: sqlite:a.db, max_rows: 0}}":                                   "max_rows",
		"databases:\n  shop:\n    url: sqlite:a.db\n    read_only:":                            "read_only is empty",
		"databases: {a b: {url: sqlite:a.db}}":                                                 "starts with a letter",
		shop + tool + "do: {sql: {database: shpo, statement: SELECT 1}}":                       `did you mean "shop"`,
		shop + tool + "do: {sql: {database: shop, statement: DROP TABLE t}}":                   "changes the schema",
		shop + tool + "do: {sql: {database: shop, statement: 'SELECT ${args.id}'}}":            "never put into a statement",
		shop + tool + "do: {sql: {database: shop, statement: SELECT 1}}\n    undo: {http: {}}": `has no "undo"`,
		shop + tool + "do: {sql: {database: shop, statement: DELETE}}\n    read_only: true":    "only reads",
		shop + "tools: [{name: shop.query, do: {sql: {database: shop, statement: SELECT 1}}}]": "already a tool",
	} {
		path := filepath.Join(t.TempDir(), "tools.yaml")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		err := Check(path, nil)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hunter22")
	}
}
