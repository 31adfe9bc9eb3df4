package builtin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func (s *Set) fileTools() []*tools.Tool {
	const (
		file  = `"path":{"type":"string","minLength":1,"description":"Relative to the sandbox."}`
		start = `"path":{"type":["string","null"],"description":"The sandbox itself by default."}`
		count = `{"type":["integer","null"],"minimum":1}`
	)
	reader := func(name, description string, arguments *tools.Schema, read handler) *tools.Tool {
		return &tools.Tool{Name: name, Description: description, Schema: arguments, Kind: tools.ReadOnly, Do: s.boxed(blamingPath(read).serve)}
	}
	writer := func(name, description string, arguments *tools.Schema, before, do handler) *tools.Tool {
		return &tools.Tool{
			Name: name, Description: description, Schema: arguments, Kind: tools.Reversible, Idempotent: true, Lane: s.resource,
			Before: s.boxed(blamingPath(before).serve), Do: s.exclusive(do.serve), Undo: s.exclusive(s.undo),
		}
	}
	read := reader("fs.read", "Read a text file, or some of its lines, as `contents`. A picture comes as `media_type` and `base64`.",
		schema(`"path"`, file+`,"start_line":`+count+`,"lines":`+count), readFile)
	read.Lane = s.resource
	capture := writer(Capture, "", schema(`"capture"`, `"capture":{"type":"string"},"name":{"type":"string"},"path":{"type":"string"},"unfinished":{"type":"boolean"}`), nil, nil)
	// The root itself may have been deleted.
	capture.Before, capture.Do, capture.Lane, capture.Timeout, capture.OnFailure = handler(s.endCapture), handler(s.reportCapture), func(tools.Call) string { return "" }, 10*time.Minute, "report"
	return []*tools.Tool{
		writer("fs.write", "Create or replace a text file, making its folders. Returns `path` and `bytes`.",
			schema(`"path","contents"`, file+`,"contents":{"type":"string"}`), writing.before, writing.do),
		read,
		writer("fs.edit", "Replace the text `old` with `new`. It must occur exactly once in the file, unless `all` is set. Returns `path` and `bytes`.",
			schema(`"path","old","new"`, file+`,"old":{"type":"string","minLength":1},"new":{"type":"string"},"all":{"type":["boolean","null"]}`), editing.before, editing.do),
		writer("fs.delete", "Delete a file, a link or a folder. A folder that is not empty needs `recursive`. Returns `path`, and `deleted`, which is false if it was missing.",
			schema(`"path"`, file+`,"recursive":{"type":["boolean","null"]}`), s.beforeDelete, s.delete),
		writer("fs.move", "Move or rename a file, a link or a folder to the path `to`, which must not exist.",
			schema(`"path","to"`, file+`,"to":{"type":"string","minLength":1}`), s.planMove, s.move),
		reader("fs.list", "List one folder, in order, as `items` of `name`, `path`, `type` and a file's `bytes`."+pagedOutput,
			schema(``, start+`,"after":{"type":["string","null"]},`+limitProperty), list),
		reader("fs.search", "Find the lines that match a regular expression, as `items` of `path`, `line` and `text`. It skips what git ignores. If `more` is true, narrow the search.",
			schema(`"pattern"`, `"pattern":{"type":"string","minLength":1,"description":"RE2. Start it with (?i) to ignore case."},`+start+
				`,"glob":{"type":["string","null"],"description":"Only such files, as in *.go."},`+limitProperty), search),
		capture,
	}
}

// boxed gives a request its transaction's sandbox.
func (s *Set) boxed(serve func(request) tools.Result) tools.ActionFunc {
	return func(ctx context.Context, call tools.Call) (result tools.Result) {
		if call.Phase == tools.PhaseUndo && call.Tool == Capture {
			_ = os.Mkdir(s.Root(call.Root), 0o755) // the command may have deleted it
		}
		err := s.in(call.Root, func(box *sandbox) error {
			result = serve(request{Call: call, args: jsonval.Parse(call.Args), ctx: ctx, box: box})
			return nil
		})
		if err != nil {
			return tools.Refuse(hints.New(hints.FileNotFound, "", "", fmt.Sprintf("The sandbox cannot be opened: %v. Tell the user.", rootCause(err))))
		}
		return result
	}
}

// exclusive takes the lock before the handler looks at its context, so that a
// try that timed out while waiting cannot land after its own undo.
func (s *Set) exclusive(serve func(request) tools.Result) tools.ActionFunc {
	return func(ctx context.Context, call tools.Call) tools.Result {
		s.changing.Lock()
		defer s.changing.Unlock()
		return s.boxed(serve)(ctx, call)
	}
}

// blamingPath is for handlers that change nothing, so that any error is a refusal.
func blamingPath(h handler) handler {
	return func(r request) ([]byte, error) {
		output, err := h(r)
		if err != nil {
			return nil, r.arg("path").refusePath(err)
		}
		return output, nil
	}
}

// Resource names a file among those of all roots. Those of the node's own sandbox stay relative, so that it can be moved.
func Resource(root, name string) string { return identity(path.Join(filepath.ToSlash(root), name)) }

// resource names the file that a call is about, or nothing if its path will be refused.
func (s *Set) resource(call tools.Call) (resource string) {
	// A link on the way may have been changed since Before.
	if was := jsonval.Parse(call.Before).Get("path"); was != nil {
		return Resource(call.Root, was.Text())
	}
	_ = s.in(call.Root, func(box *sandbox) error { // the call itself says what is wrong
		locate := box.locateFile
		if call.Tool == "fs.move" || call.Tool == "fs.delete" {
			locate = box.locateItself
		}
		name, err := locate(argument{"path", jsonval.Parse(call.Args).Get("path")})
		if err == nil {
			resource = Resource(call.Root, name)
		}
		return err
	})
	return resource
}

func (s *Set) beforeDelete(r request) ([]byte, error) {
	if before, isTree, err := s.planDelete(r); isTree {
		return before, err
	}
	return deleting.before(r)
}

func (s *Set) delete(r request) ([]byte, error) {
	if changesIn(r.Before) == "" {
		return deleting.do(r)
	}
	return jsonval.Object("path", r.arg("path").Raw(), "deleted", "true"), s.carryOut(r)
}

func (s *Set) undo(r request) tools.Result {
	if changesIn(r.Before) != "" {
		return s.undoTree(r)
	}
	return handler(fileChanges[r.Tool].undo).serve(r)
}

func list(r request) ([]byte, error) {
	s := r.box
	dir, err := s.locate(r.arg("path"))
	if err != nil {
		return nil, err
	}
	after, err := r.arg("after").asName()
	if err != nil {
		return nil, err
	}
	names, err := s.names(dir)
	if err != nil {
		return nil, err
	}
	// Names are compared as the caller sees them, or one that is not UTF-8 could recur on every page.
	visible := func(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
	names = slices.DeleteFunc(names, func(name string) bool { return visible(name) <= after || folder.IsTemporary(name) })
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(visible(a), visible(b)) })

	page := newPage(r)
	for _, name := range names {
		info, err := s.root.Lstat(path.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if !page.add("name", jsonval.Quote(visible(name)), describe(dir, visible(name), info)) {
			break
		}
	}
	return page.output(), nil
}

func (s *sandbox) names(dir string) ([]string, error) {
	info, err := s.root.Lstat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, errNotFolder
	}
	file, err := s.open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(0)
}

func describe(dir, name string, info fs.FileInfo) []byte {
	pairs := []string{"name", jsonval.Quote(name), "path", jsonval.Quote(path.Join(dir, name)), "type"}
	switch info.Mode().Type() {
	case 0:
		pairs = append(pairs, `"file"`, "bytes", strconv.FormatInt(info.Size(), 10))
	case fs.ModeDir:
		pairs = append(pairs, `"folder"`)
	case fs.ModeSymlink:
		pairs = append(pairs, `"symlink"`)
	default:
		pairs = append(pairs, `"other"`)
	}
	return jsonval.Object(pairs...)
}
