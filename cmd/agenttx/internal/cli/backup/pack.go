package backup

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker/embedded"
)

// packer writes a data folder's entries.
type packer struct{ *tar.Writer }

func (p packer) addAll(settings config.Settings, manifest Manifest) error {
	text, err := json.Marshal(manifest)
	if err == nil {
		err = p.WriteHeader(&tar.Header{Name: manifestName, Mode: 0o600, Size: int64(len(text)), ModTime: manifest.TakenAt})
	}
	if err == nil {
		_, err = p.Write(text)
	}
	for _, top := range []string{config.StoreDir, manifest.Sandbox, manifest.Outbox} {
		from := filepath.Join(settings.DataDir, top)
		// A sandbox or outbox that was never used is not there.
		if _, missing := os.Stat(from); err == nil && top != "" && !errors.Is(missing, fs.ErrNotExist) {
			err = p.addTree(from, top)
		}
	}
	if err != nil || !manifest.Temporal {
		return err
	}

	dir := filepath.Join(settings.DataDir, config.TemporalDir)
	snapshot := filepath.Join(dir, "snapshot.db")
	defer os.Remove(snapshot)
	if err := embedded.Snapshot(dir, snapshot); err != nil {
		return err
	}
	return p.addTree(snapshot, path.Join(config.TemporalDir, embedded.DatabaseFile))
}

// addTree stores the symbolic links below top as links, and leaves out sockets, pipes and devices.
func (p packer) addTree(top, name string) error {
	top, err := filepath.EvalSymlinks(top)
	if err != nil {
		return err
	}
	return filepath.Walk(top, func(at string, info fs.FileInfo, err error) error {
		link := ""
		if err == nil && info.Mode().Type() == fs.ModeSymlink {
			link, err = os.Readlink(at)
		}
		if err != nil || link == "" && !info.IsDir() && !info.Mode().IsRegular() {
			return err
		}
		header, err := tar.FileInfoHeader(info, link)
		if err != nil {
			return err
		}
		header.Name = path.Join(name, below(top, at))
		if err := p.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
			return err
		}
		file, err := os.Open(at)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(p, file)
		return err
	})
}
