// Package tempnode sets up a node that leaves nothing behind, for the demo and the examples.
package tempnode

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/agenttx-go/agenttx/config"
)

// With calls use with the settings of a quiet node that has free ports, no web
// UI, and tools as its tools file. Its data is removed when use returns.
func With(tools []byte, use func(config.Settings) error) (err error) {
	dir, err := os.MkdirTemp("", "agenttx-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	settings := config.Default()
	settings.DataDir, settings.ToolsFile = filepath.Join(dir, "data"), filepath.Join(dir, "tools.yaml")
	settings.ListenAddr, settings.TemporalPort, settings.UIPort = "127.0.0.1:0", 0, 0
	settings.LogLevel, settings.MinFreeDiskMB = "error", 32
	settings.SyncWrites = settings.CheckSync() == nil // its data need not last
	if err := os.WriteFile(settings.ToolsFile, tools, 0o600); err != nil {
		return err
	}
	return use(settings)
}
