//go:build unix

package backup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// handBack gives a folder's owner the files that root has made in it by opening it. The node could not use them otherwise.
func handBack(dir string) error {
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) || os.Geteuid() != 0 {
		return nil
	} else if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	files, err := os.ReadDir(dir)
	for _, file := range files {
		// A file with another name elsewhere is not one that was just made.
		if info, statErr := file.Info(); statErr == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 1 {
			err = errors.Join(err, os.Lchown(filepath.Join(dir, file.Name()), int(owner.Uid), int(owner.Gid)))
		}
	}
	return err
}
