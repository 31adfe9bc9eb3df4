package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// What a node keeps in its data folder.
const (
	LockFile    = "node.lock"
	StoreDir    = "store"
	TemporalDir = "temporal"
	// RestoringFile is there from the start of a restore until it is whole.
	RestoringFile = "restore.unfinished"
	// MCPDir notes the MCP calls that no host has an answer to.
	MCPDir = "mcp"
	// LogFile takes what a node prints if another command started it, under StartLockFile.
	LogFile       = "node.log"
	StartLockFile = "start.lock"
	OwnerKeyFile  = "owner.key"
	// UndoLockFile is held while an undo or a redo of a folder runs.
	UndoLockFile = "undo.lock"

	defaultSandbox = "workspace"
	defaultOutbox  = "outbox.jsonl"
)

// InDataDir reports whether agenttx, with default settings, makes an entry of this name in a data folder.
func InDataDir(name string) bool {
	return slices.Contains([]string{
		LockFile, StoreDir, TemporalDir, RestoringFile, MCPDir, LogFile, StartLockFile, OwnerKeyFile, UndoLockFile, defaultSandbox, defaultOutbox,
	}, name)
}

// CheckRoot says why a folder cannot be a transaction's sandbox.
func (s Settings) CheckRoot(root string) error {
	s.FSRoot = root
	return s.checkSandbox()
}

// Workspace is the sandbox that nobody has chosen.
func (s Settings) Workspace() string { return filepath.Join(s.DataDir, defaultSandbox) }

// checkSandbox keeps agents, who can read and write all of the sandbox, away from the node's own files.
func (s Settings) checkSandbox() error {
	for _, own := range []struct{ what, path string }{
		{"the data folder", s.DataDir},
		{"the outbox", s.OutboxPath},
		{"the tools file", s.ToolsFile},
		{"the settings file", s.File},
		{"the TLS key", s.TLSKey},
		{"the TLS certificate", s.TLSCert},
	} {
		if own.path != "" && Within(s.FSRoot, own.path) {
			return fmt.Errorf("the sandbox %s holds %s, %s, which an agent could then read and overwrite: choose another --fs-root, or move it", s.FSRoot, own.what, own.path)
		}
	}
	for _, name := range []string{StoreDir, TemporalDir} {
		if dir := filepath.Join(s.DataDir, name); Within(dir, s.FSRoot) || Within(s.FSRoot, dir) || Within(dir, s.OutboxPath) {
			return fmt.Errorf("%s is the node's database: keep --fs-root and --outbox-path out of it", dir)
		}
	}
	return nil
}

// Within reports whether path is dir, or is reached through it or ends up in it
// by symbolic links. Both are absolute, and neither needs to exist.
func Within(dir, path string) bool {
	dir = followLinks(dir)
	dirInfo, _ := os.Stat(dir)
	for _, at := range []string{path, followLinks(path)} {
		for below := ""; at != below; below, at = at, filepath.Dir(at) {
			// Names can differ in case, or by a mount, and be one folder.
			if info, err := os.Stat(at); at == dir || err == nil && os.SameFile(dirInfo, info) {
				return true
			}
		}
	}
	return false
}

// followLinks resolves as much of a path as exists.
func followLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(followLinks(parent), filepath.Base(path))
	}
	return path
}
