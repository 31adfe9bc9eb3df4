package folder

import (
	"io/fs"
	"syscall"
)

// stampOf has the time of the last change of any sort, which no program can set back.
func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{Changed: stat.Ctim.Nano(), Modified: info.ModTime().UnixNano(), Size: info.Size(), Inode: stat.Ino}
}
