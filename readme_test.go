//go:build external && unix

// Package agenttx_test runs the README.
package agenttx_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// terminals stand for the reader's: they share a screen, and keep shell functions.
type terminals struct {
	*testing.T
	env       []string
	screen    string
	functions string
}

func (r *terminals) start(script string) *exec.Cmd {
	screen, err := os.OpenFile(r.screen, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(r, err)
	defer screen.Close()
	r.functions += strings.Join(regexp.MustCompile(`(?m)^\w+\(\) .*\n`).FindAllString(script, -1), "")
	cmd := exec.CommandContext(context.WithoutCancel(r.Context()), "bash", "-c", r.functions+script)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = r.env, screen, screen, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(r, cmd.Start())
	return cmd
}

// leaveRunning waits for a server to say that it is ready, and returns its Ctrl-C.
func (r *terminals) leaveRunning(script string) (interrupt func()) {
	ready := strings.Count(read(r.T, r.screen), " is ready")
	cmd := r.start(script)
	interrupt = func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
		_ = cmd.Wait()
	}
	r.Cleanup(interrupt)
	require.Eventually(r, func() bool { return strings.Count(read(r.T, r.screen), " is ready") > ready }, 5*time.Minute, 50*time.Millisecond)
	return interrupt
}

// Only the ports and the data folder differ from what a reader gets.
func TestTheREADMEsCommandsPrintWhatItShows(t *testing.T) {
	dir, api, airline := t.TempDir(), nodetest.FreeAddress(t), nodetest.FreeAddress(t)
	tools := filepath.Join(dir, "tools.yaml")
	local := strings.NewReplacer("127.0.0.1:50051", api, "127.0.0.1:8642", airline, "examples/airline/tools.yaml", tools)
	require.NoError(t, os.WriteFile(tools, []byte(local.Replace(read(t, "examples/airline/tools.yaml"))), 0o600))
	r := &terminals{T: t, screen: filepath.Join(dir, "screen"), env: append(os.Environ(),
		"AGENTTX_DATA_DIR="+filepath.Join(dir, "data"), "AGENTTX_LISTEN_ADDR="+api, "AGENTTX_TEMPORAL_PORT=0", "AGENTTX_UI_PORT=-1",
		"GOBIN="+dir, "TMPDIR="+dir, "PATH="+dir+":"+os.Getenv("PATH"), "AIRLINE_ADDR="+airline)}
	t.Cleanup(func() { t.Log(read(t, r.screen)) })

	walk, _, _ := strings.Cut(read(t, "README.md"), "## Use it from an agent")
	stopNode := func() {}
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(walk, -1) {
		switch language, text := block[1], block[2]; {
		case language == "yaml":
			require.Contains(t, []string{read(t, "examples/airline/tools.yaml"), read(t, "examples/airline/plan.yaml")}, text)
		case language == "text":
			screen := strings.NewReplacer(`\n`, "\n", `\"`, `"`, `": `, `":`).Replace(read(t, r.screen))
			for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
				require.Contains(t, screen, line)
			}
		case strings.HasPrefix(text, "go test"):
			require.Contains(t, read(t, ".ci/run"), "\n"+text)
		case strings.Contains(text, " serve"):
			stopNode()
			stopNode = r.leaveRunning(local.Replace(text))
		case strings.Contains(text, "# leave it running"):
			r.leaveRunning(text)
		default:
			require.NoError(t, r.start(local.Replace(text)).Wait(), text)
		}
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	notInAnchors := regexp.MustCompile(`[^\w\- ]`)
	for _, page := range append(pages, "README.md") {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(code.ReplaceAllString(read(t, page), "x"), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" {
				found := false
				for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(read(t, target), -1) {
					found = found || strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == link[2]
				}
				if !found {
					t.Errorf("%s: %s has no heading #%s", page, target, link[2])
				}
			}
		}
	}
}
