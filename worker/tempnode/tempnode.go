// Package tempnode sets up a node that leaves nothing behind, for the demo, the examples and tests.
package tempnode

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/agenttx-go/agenttx/config"
)

// Settings are those of a quiet node that has free ports, no web UI, and its data below dir.
func Settings(dir string) config.Settings {
	settings := config.Default()
	settings.DataDir = filepath.Join(dir, "data")
	settings.ListenAddr, settings.TemporalPort, settings.UIPort = "127.0.0.1:0", 0, 0
	settings.LogLevel, settings.MinFreeDiskMB = "error", 32
	settings.SyncWrites = settings.CheckSync() == nil // its data need not last
	return settings
}

// With calls use with [Settings] that have tools as their tools file. The data is removed when use returns.
func With(tools []byte, use func(config.Settings) error) (err error) {
	dir, err := os.MkdirTemp("", "agenttx-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	settings := Settings(dir)
	settings.ToolsFile = filepath.Join(dir, "tools.yaml")
	if err := os.WriteFile(settings.ToolsFile, tools, 0o600); err != nil {
		return err
	}
	return use(settings)
}
