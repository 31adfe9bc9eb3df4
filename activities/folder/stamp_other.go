//go:build !linux && !darwin

package folder

import "io/fs"

func stampOf(info fs.FileInfo) stamp {
	return stamp{Changed: info.ModTime().UnixNano(), Modified: info.ModTime().UnixNano(), Size: info.Size(), Inode: uint64(info.Mode())}
}
