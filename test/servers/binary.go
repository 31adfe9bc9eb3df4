package servers

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/gofrs/flock"
)

// Root is the repository's top folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Binary is the absolute form of path or, if path is empty, agenttx built from this checkout.
func Binary(path string) (string, error) {
	if path == "" {
		return sharedBinary()
	}
	found, err := exec.LookPath(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(found)
}

// Build builds agenttx from this checkout into path, with more flags for go build.
func Build(path string, flags ...string) error {
	cmd := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-s -w", "-o", path}, flags, []string{"./cmd/agenttx"})...)
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build agenttx: %w\n%s", err, bytes.TrimSpace(output))
	}
	return nil
}

// sharedBinary keeps the binary in one place for each checkout, so that test packages share one link.
var sharedBinary = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "agenttx-test", fmt.Sprintf("%.8x", sha256.Sum256([]byte(Root()))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	path := filepath.Join(dir, "agenttx")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	return path, Build(path)
})
