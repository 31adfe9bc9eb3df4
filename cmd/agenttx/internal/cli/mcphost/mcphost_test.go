package mcphost_test

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/spf13/viper"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/mcphost"
)

var command = []string{`C:\Program Files\it's "é" $HOME & ` + "`id`\t\x7f😀", "mcp", "--data-dir=/a b"}

func settings(t *testing.T, name string) string {
	host, err := mcphost.Find(name)
	require.NoError(t, err)
	return host.Settings(command)
}

func TestFilesReadBackAsTheCommand(t *testing.T) {
	for _, c := range [][3]string{
		{"Claude Desktop", "json", "mcpServers"}, {"cursor", "json", "mcpServers"}, {"vs-code", "json", "servers"}, {"codex", "toml", "mcp_servers"},
	} {
		file := viper.New()
		file.SetConfigType(c[1])
		require.NoError(t, file.ReadConfig(strings.NewReader(settings(t, c[0]))))
		entry := file.Sub(c[2] + ".agenttx")
		assert.Equal(t, command, append([]string{entry.GetString("command")}, entry.GetStringSlice("args")...), c[0])
	}
}

func TestShellReadsBackTheCommand(t *testing.T) {
	line := settings(t, "claude-code")
	if runtime.GOOS == "windows" {
		assert.Contains(t, line, `'C:\Program Files\it''s`)
		return
	}
	words, err := exec.Command("sh", "-c", `claude() { printf '%s\n' "$@"; }; `+line).Output()
	require.NoError(t, err)
	assert.Equal(t, "mcp\nadd\n--scope\nuser\nagenttx\n--\n"+strings.Join(command, "\n")+"\n", string(words))
}

func TestUnknownHostListsTheKnown(t *testing.T) {
	_, err := mcphost.Find("claude")
	assert.ErrorContains(t, err, "claude-code, claude-desktop")
}
