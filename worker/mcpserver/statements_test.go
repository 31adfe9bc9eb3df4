package mcpserver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestARepairPutsNoOutputIntoAStatement(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "shop.db"), nil, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tools.yaml"), []byte(`databases: {shop: {url: "sqlite:shop.db"}}`), 0o600))
	host := httpHost(t, nodetest.Start(t, "--tools-file", filepath.Join(dir, "tools.yaml")).Address).initialize()
	email := func(value string) string { return step("kv.put", fmt.Sprintf(`{"key":"email","value":%q}`, value)) }
	query := func(value string) string {
		return step("shop.query", fmt.Sprintf(`{"sql":"SELECT '%s' AS email"}`, value))
	}
	const quoted = "x@y' OR '1'='1"

	t.Run("by a reference to a later look-up", func(t *testing.T) {
		tx := host.begin()
		tx.must("run_step", email(quoted))
		tx.must("run_step", query("nobody"))
		tx.must("run_step", step("kv.get", `{"key":"email"}`))
		require.Contains(t, tx.do("run_step", `"replaces":2,`+query("${steps.3.value}")).text, "would be run as code")
		require.Contains(t, tx.must("run_step", `"replaces":2,`+step("shop.query", `{"sql":"SELECT $1 AS email","params":["${steps.3.value}"]}`)).Get("output_json").Str, quoted)
	})

	t.Run("by updating a copy", func(t *testing.T) {
		tx := host.begin()
		tx.must("run_step", email("ada@example.com"))
		tx.must("run_step", query("ada@example.com"))
		require.Contains(t, tx.must("run_step", `"replaces":1,"update_copies":true,`+email("bob@example.com")).text, `{"email":"bob@example.com"}`)
		require.Contains(t, tx.must("run_step", `"replaces":1,"update_copies":true,`+email(quoted)).Get("replay_stopped").Str, `"bob@example.com" typed in`)
	})
}
