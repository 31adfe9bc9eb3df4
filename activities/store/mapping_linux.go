package store

import (
	"path/filepath"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// keepPagesSmall stops Linux from reading ahead in the logs that Badger is
// writing. Read-ahead fills a mapping with large folios, and a sync writes a
// whole folio: half a megabyte for a step of one kilobyte, in twice the time.
// Badger does not show its mappings, so they are looked up. A failure costs only speed.
func keepPagesSmall(dir string) {
	dir, _ = filepath.EvalSymlinks(dir)
	dir, _ = filepath.Abs(dir)
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	// Logs are numbered with leading zeros.
	newest := map[string]*procfs.ProcMap{".mem": {}, ".vlog": {}}
	for _, mapping := range mappings {
		kind := filepath.Ext(mapping.Pathname)
		if log := newest[kind]; log != nil && mapping.Pathname > log.Pathname && filepath.Dir(mapping.Pathname) == dir {
			newest[kind] = mapping
		}
	}
	for _, log := range newest {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, log.StartAddr, log.EndAddr-log.StartAddr, unix.MADV_RANDOM)
	}
}
