// Package nodetest runs the real agenttx binary for tests, which then need not link a Temporal server.
package nodetest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Full reports whether large scenarios run at their full size.
func Full() bool { return os.Getenv("AGENTTX_FULL") != "" }

// Scale is n if Full, and a hundredth of it otherwise.
func Scale(n int) int {
	if Full() {
		return n
	}
	return max(n/100, 1)
}

// Root is the repository's top folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Binary is the path of agenttx, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// build keeps the binary in one place for each checkout, so that test packages share one link.
var build = sync.OnceValues(func() (string, error) {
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
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "./cmd/agenttx")
	cmd.Dir = Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build agenttx: %w\n%s", err, bytes.TrimSpace(out))
	}
	// go test caches a result until a file that the test has looked at changes.
	return path, filepath.WalkDir(Root(), func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "node_modules" || entry.Name()[0] == '.') {
			return filepath.SkipDir
		} else if err == nil && filepath.Ext(path) == ".go" {
			_, err = os.Stat(path)
		}
		return err
	})
})
