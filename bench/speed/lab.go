package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
)

// lab owns the servers and folders of one run.
type lab struct {
	binary, earlier string
	// service answers every request at once, for the steps that call out.
	service  *httptest.Server
	versions []string
	closers  []func()
}

func newLab(binary string) *lab {
	l := &lab{binary: binary, service: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, `{"id":7}`)
	}))}
	l.onClose(l.service.Close)
	return l
}

func (l *lab) onClose(closer func()) { l.closers = append(l.closers, closer) }

func (l *lab) close() {
	for _, closer := range slices.Backward(l.closers) {
		closer()
	}
}

func (l *lab) folder() (string, error) {
	dir, err := os.MkdirTemp("", "agenttx-speed-")
	if err == nil {
		l.onClose(func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}

// noteVersions records the versions of a server and of the library that drives it.
func (l *lab) noteVersions(ctx context.Context, program, module string) error {
	version, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return fmt.Errorf("%s --version: %w", program, err)
	}
	info, _ := debug.ReadBuildInfo()
	library := info.Deps[slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == module })]
	l.versions = append(l.versions, fmt.Sprintf("%s with %s %s", strings.TrimSpace(string(version)), module, library.Version))
	return nil
}

// describe names the hardware and the software. It times fsync, since a folder in memory would flatter everybody.
func (l *lab) describe(ctx context.Context) (string, error) {
	dir, err := l.folder()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return "", err
	}
	defer file.Close()
	var syncs []time.Duration
	for range 51 {
		if _, err := file.Write(make([]byte, 4096)); err != nil {
			return "", err
		}
		began := time.Now()
		if err := file.Sync(); err != nil {
			return "", err
		}
		syncs = append(syncs, time.Since(began))
	}
	model := "an unknown processor"
	if processors, _ := cpu.InfoWithContext(ctx); len(processors) > 0 {
		model = processors[0].ModelName
	}
	machine := fmt.Sprintf("%d cores of %s, %s/%s, fsync %s ms, %s",
		runtime.NumCPU(), model, runtime.GOOS, runtime.GOARCH, figure(milliseconds(median(syncs))), runtime.Version())
	return strings.Join(append([]string{machine}, l.versions...), "; ") + ".", nil
}

// send makes a request with a JSON body, and requires a 2xx.
func send(ctx context.Context, method, url, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s: %s: %s", url, response.Status, answer)
	}
	return err
}
