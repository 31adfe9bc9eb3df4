package toolsfile

import (
	"testing"
	"time"
)

// Parse is Load without connecting.
func Parse(path string) (*File, error) {
	p, err := parse(path, Deps{})
	if err != nil {
		return nil, err
	}
	return p.file, nil
}

// SetServerWait changes, for one test, how long Load waits for MCP servers.
func SetServerWait(t *testing.T, wait time.Duration) {
	usual := serverWait
	serverWait = wait
	t.Cleanup(func() { serverWait = usual })
}
