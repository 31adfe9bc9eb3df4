//go:build unix

// Command repository times captures through the hooks on a copy of a real tree, beside a shadow git repository. See docs/repositories.md.
package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agenttx-go/agenttx/test/servers"
	"github.com/agenttx-go/agenttx/worker/hooks"
)

var (
	tree   = flag.String("tree", "", "the folder to copy and work on")
	rounds = flag.Int("rounds", 31, "how many times each step is timed; the median is shown")
	steps  = flag.Int("steps", 1000, "how many steps the growth of the disk is measured over")
	binary = flag.String("agenttx", "", "the binary to run, in place of one built from this checkout")
)

// bench keeps the first error, after which its figures mean nothing.
type bench struct {
	node      *servers.Node
	root, dir string
	files     []string
	changed   int
	err       error
}

func main() {
	flag.Parse()
	if *tree == "" {
		log.Fatal("name a folder with -tree")
	} else if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "bench-repository")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{dir: dir, root: filepath.Join(dir, "tree")}
	path, err := servers.Binary(*binary)
	if err == nil {
		b.node, err = servers.StartNode(context.Background(), path, dir, "tools: []")
	}
	if err != nil {
		return err
	}
	defer b.node.Stop()
	b.sh(dir, "", "cp", "-a", *tree, b.root)
	b.sh(dir, "", "git", "init", "-q", "--bare", "shadow")
	b.walk(b.root, func(path string, info fs.FileInfo) {
		if info.Mode().IsRegular() && !strings.Contains(path, "/.") {
			b.files = append(b.files, path)
		}
	})
	if b.err != nil {
		return b.err
	}
	syscall.Sync()
	b.sh(b.root, `{"session_id":"bench","prompt":"work"}`, path, "hook", "--listen-addr", b.node.Address, "--data-dir", b.node.DataDir)

	empty := b.disk(b.node.DataDir)
	gitFirst, first := timed(b.git), timed(func() { b.step("Bash", func(string) {}) })
	fmt.Printf("%d files\n\n| | Shadow git | agenttx | Ratio |\n|---|---|---|---|\n", len(b.files))
	row := func(name string, git, ours float64, unit string) {
		fmt.Printf("| %s | %.1f %s | %.1f %[3]s | %.2[5]f |\n", name, git, unit, ours, ours/git)
	}
	row("first capture", gitFirst.Seconds(), first.Seconds(), "s")
	row("its disk", b.disk(filepath.Join(dir, "shadow")), b.disk(b.node.DataDir)-empty, "MB")

	var git, edit, command []time.Duration
	for range *rounds {
		b.change(b.next())
		git = append(git, timed(b.git))
		edit, command = append(edit, timed(func() { b.step("Edit", b.change) })), append(command, timed(func() { b.step("Bash", b.change) }))
		b.git()
	}
	ms := func(all []time.Duration) float64 {
		return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() * 1000
	}
	row("an edit of one file", ms(git), ms(edit), "ms")
	row("a command that changes one file", ms(git), ms(command), "ms")

	before := b.disk(b.node.DataDir)
	for i := range *steps {
		b.step([]string{"Edit", "Bash"}[i%2], b.change)
	}
	fmt.Printf("\n%d more steps, half of them commands, add %.1f MB.\n", *steps, b.disk(b.node.DataDir)-before)
	fmt.Printf("Undoing them all takes %.1f s.\n", timed(func() {
		b.sh(b.root, "", path, "undo", "--yes", "--listen-addr", b.node.Address, "--data-dir", b.node.DataDir)
	}).Seconds())
	return b.err
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func (b *bench) sh(dir, input, program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil || bytes.Contains(output, []byte("systemMessage")) {
		b.err = cmp.Or(b.err, fmt.Errorf("%s: %w: %s", program, err, output))
	}
}

func (b *bench) git() {
	for _, args := range [][]string{{"add", "-A"}, {"write-tree"}} {
		b.sh(b.root, "", "git", append([]string{"--git-dir", filepath.Join(b.dir, "shadow"), "--work-tree", "."}, args...)...)
	}
}

// next is another file each time, spread over the tree.
func (b *bench) next() string {
	b.changed++
	return b.files[b.changed*7919%len(b.files)]
}

func (b *bench) change(path string) {
	file, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	if err == nil {
		_, err = fmt.Fprintln(file, "one more line")
		err = cmp.Or(err, file.Close())
	}
	b.err = cmp.Or(b.err, err)
}

// step posts both of a tool's hooks.
func (b *bench) step(tool string, work func(path string)) {
	path := b.next()
	event := hooks.Event{Name: "PreToolUse", Session: "bench", Tool: tool, ToolUse: rand.Text()}
	if tool == "Edit" {
		event.Input.File = path
	}
	b.post(event)
	work(path)
	event.Name = "PostToolUse"
	b.post(event)
}

func (b *bench) post(event hooks.Event) {
	body, _ := json.Marshal(event) // it has only strings and a bool
	response, err := http.Post("http://"+b.node.Address+hooks.Path, "application/json", bytes.NewReader(body))
	if err == nil {
		defer response.Body.Close()
		var answer hooks.Answer
		if err = json.NewDecoder(response.Body).Decode(&answer); answer.Message != "" {
			err = fmt.Errorf("the hook said: %s", answer.Message)
		}
	}
	b.err = cmp.Or(b.err, err)
}

func (b *bench) walk(dir string, visit func(string, fs.FileInfo)) {
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil { // the store may have just removed it
			visit(path, info)
		}
		return nil
	})
}

// disk is in MB, by the blocks that are taken.
func (b *bench) disk(dir string) (mb float64) {
	b.walk(dir, func(_ string, info fs.FileInfo) { mb += float64(info.Sys().(*syscall.Stat_t).Blocks) * 512 / 1e6 })
	return mb
}
