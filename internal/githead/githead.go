// Package githead asks git about a folder, in a command's own process. The node runs no command.
package githead

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Key is the entry of a transaction's metadata that has git's HEAD at its begin.
const Key = "git_head"

// Of returns the commit that is checked out in a folder, or "" if git knows of none.
func Of(ctx context.Context, dir string) string {
	head, _ := exec.CommandContext(ctx, "git", "-C", dir, "rev-parse", "--verify", "--quiet", "HEAD").Output()
	return strings.TrimSpace(string(head))
}

// Top is the nearest folder, from dir up, that has a .git, or else dir. It has no links in it.
func Top(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	home, _ := os.UserHomeDir()
	// A home folder may be a repository of settings, which its projects are no part of.
	for at := dir; err == nil && at != home && at != filepath.Dir(at); at = filepath.Dir(at) {
		if _, err := os.Lstat(filepath.Join(at, ".git")); err == nil {
			return at, nil
		}
	}
	return dir, err
}
