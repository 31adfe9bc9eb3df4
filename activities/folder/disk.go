package folder

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"runtime"
	"syscall"
)

// Disk is a Place under a root.
type Disk struct {
	root *os.Root
	key  string
	// touched are the folders whose names have changed.
	touched map[string]bool
}

// On takes the key of the call that writes.
func On(root *os.Root, key string) *Disk { return &Disk{root, key, map[string]bool{}} }

func (d *Disk) look(name string) (Node, error) { return look(d.root, name) }

// makeWay makes the folders above a name, and follows no link.
func (d *Disk) makeWay(name string) error {
	parent := path.Dir(name)
	if parent == "." || d.touched[parent] {
		d.touched[parent] = true
		return nil
	} else if err := d.makeWay(parent); err != nil {
		return err
	}
	info, err := d.root.Lstat(parent)
	if errors.Is(err, fs.ErrNotExist) {
		err = d.root.Mkdir(parent, 0o755)
	} else if err == nil && !info.IsDir() {
		err = errInTheWay
	}
	d.touched[parent] = err == nil
	return err
}

func (d *Disk) rename(from, to string) error {
	if err := d.makeWay(to); err != nil {
		return err
	}
	d.touched[path.Dir(from)] = true
	err := d.root.Rename(from, to)
	if errors.Is(err, syscall.EXDEV) {
		return errInTheWay
	}
	return err
}

func (d *Disk) put(name string, now, next Node) error {
	if now.Kind == next.Kind && now.Hash == next.Hash {
		return d.root.Chmod(name, next.Mode)
	}
	if next.Kind == Absent || now.Kind != Absent && (now.Kind == Dir || next.Kind == Dir) {
		d.touched[path.Dir(name)] = true
		delete(d.touched, name)
		if err := d.root.Remove(name); errors.Is(err, fs.ErrExist) {
			return errInTheWay // it is not empty
		} else if err != nil || next.Kind == Absent {
			return err
		}
	}
	if err := d.makeWay(name); err != nil {
		return err
	}
	if next.Kind == Dir {
		if err := d.root.Mkdir(name, 0o700); errors.Is(err, fs.ErrExist) {
			return errInTheWay
		} else if err != nil {
			return err
		}
		return d.dress(name, next)
	}
	// Under another spelling it is another's file.
	if _, err := d.root.Lstat(name); err == nil && now.Kind == Absent {
		return errInTheWay
	}
	temporary := Temporary(name, d.key)
	_ = d.root.Remove(temporary) // a crash may have left it
	err := d.create(temporary, next)
	if err == nil {
		err = d.root.Rename(temporary, name)
	}
	if err != nil {
		_ = d.root.Remove(temporary) // the first error says more
	}
	return err
}

func (d *Disk) create(name string, node Node) error {
	if node.Kind == Link {
		if err := d.root.Symlink(string(node.data), name); err != nil {
			return err
		}
		return d.dress(name, node)
	}
	file, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(node.data)
	return errors.Join(err, d.dress(name, node), file.Sync(), file.Close())
}

// dress gives a new thing its owner, where that is allowed, and its mode. It lends no other owner's rights.
func (d *Disk) dress(name string, node Node) error {
	if d.root.Lchown(name, node.UID, node.GID) != nil && node.Kind == File {
		node.Mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	if node.Kind == Link {
		return nil
	}
	return d.root.Chmod(name, node.Mode)
}

// Sync makes the changed names durable.
func (d *Disk) Sync() error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a folder
	}
	for name := range d.touched {
		dir, err := d.root.Open(name)
		if err == nil {
			err = errors.Join(dir.Sync(), dir.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.ENOTDIR) {
			return err
		}
	}
	return nil
}
