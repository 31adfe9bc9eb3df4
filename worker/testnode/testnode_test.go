package testnode_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker/testnode"
)

func TestANodeLastsAsLongAsItsTest(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"left":3}`) }))
	defer service.Close()
	tools := filepath.Join(t.TempDir(), "tools.yaml")
	require.NoError(t, os.WriteFile(tools, fmt.Appendf(nil, "tools: [{name: stock, read_only: true, do: {http: {method: GET, url: %q}}}]", service.URL), 0o600))

	var node *testnode.Node
	t.Run("a user's test", func(t *testing.T) {
		node = testnode.Start(t, func(s *config.Settings) { s.ToolsFile, s.Token = tools, "correct-horse-9" })
		tx, err := node.Open(t.Context(), "chat-1")
		require.NoError(t, err)
		defer tx.Detach()
		stock, err := tx.Step(t.Context(), "stock", nil)
		require.NoError(t, err)
		require.JSONEq(t, `{"left":3}`, stock.OutputJson)
		require.DirExists(t, node.Settings.FSRoot)

		_, err = testnode.Start(t).Inspect(t.Context(), "chat-1")
		require.ErrorContains(t, err, "not_found")
	})
	require.NoDirExists(t, node.Settings.DataDir)
	_, err := client.New(node.Address).Begin(t.Context())
	require.ErrorIs(t, err, client.ErrNoNode)
}
