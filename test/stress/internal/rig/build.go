package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/servers"
)

// Edited is a file's text with one replacement.
func Edited(t testing.TB, file, old, new string) string {
	t.Helper()
	source, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), old), "%s no longer has %q once", file, old)
	return strings.Replace(string(source), old, new, 1)
}

// BuildWith builds agenttx as if some files, given by their paths, had other texts.
func BuildWith(t testing.TB, texts map[string]string) (binary string) {
	t.Helper()
	dir, replace := t.TempDir(), map[string]string{}
	for file, text := range texts {
		replace[file] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
		require.NoError(t, os.WriteFile(replace[file], []byte(text), 0o600))
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "agenttx.exe")
	encoded, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, encoded, 0o600))
	require.NoError(t, servers.Build(binary, "-overlay", overlay))
	return binary
}
