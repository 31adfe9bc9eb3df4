package builtin

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func fileTools(box *sandbox) []*tools.Tool {
	const file = `"path":{"type":"string","minLength":1,"description":"Relative to the sandbox."}`
	return []*tools.Tool{
		fileChange{box: box, next: written}.tool("fs.write",
			"Create or replace a text file, making its folders. Returns `path` and `bytes`.",
			schema(`"path","contents"`, file+`,"contents":{"type":"string"}`)),
		{
			Name: "fs.read", Description: "Read a text file. Returns `path` and `contents`.",
			Schema: schema(`"path"`, file), Kind: tools.ReadOnly, Do: blamingPath(box.readText), Lane: box.resource,
		},
		fileChange{box: box, next: edited, reads: true}.tool("fs.edit",
			"Replace the text `old`, which must occur exactly once in the file, with `new`. Returns `path` and `bytes`.",
			schema(`"path","old","new"`, file+`,"old":{"type":"string","minLength":1},"new":{"type":"string"}`)),
		fileChange{box: box, next: deleted, deletes: true}.tool("fs.delete",
			"Delete a file. Returns `path`, and `deleted`, which is false if it was missing.",
			schema(`"path"`, file)),
		{
			Name: "fs.list", Description: "List one folder, in order, as `items` of `name`, `path`, `type` and a file's `bytes`." + pagedOutput,
			Schema: schema(``, `"path":{"type":["string","null"],"description":"The sandbox itself by default."},"after":{"type":["string","null"]},`+limitProperty),
			Kind:   tools.ReadOnly, Do: blamingPath(box.list),
		},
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

// resource names the file that a call is about, or nothing if its path will be refused.
func (s *sandbox) resource(call tools.Call) string {
	// A link on the way may have been changed since Before.
	if was := jsonval.Parse(call.Before).Get("path"); was != nil {
		return identity(was.Text())
	}
	name, err := s.locateFile(argument{"path", jsonval.Parse(call.Args).Get("path")})
	if err != nil {
		return ""
	}
	return identity(name)
}

func written(r request, earlier version) (version, error) {
	return version{Exists: true, Mode: earlier.Mode, Contents: []byte(r.arg("contents").Text())}, nil
}

func deleted(request, version) (version, error) { return version{}, nil }

func edited(r request, earlier version) (version, error) {
	if err := earlier.checkText(); err != nil {
		return version{}, err
	}
	old, file := r.arg("old"), r.arg("path")
	text, wanted := earlier.Contents, []byte(old.Text())
	at := bytes.Index(text, wanted)
	switch {
	case at < 0 && bytes.Contains(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), wanted):
		return version{}, old.refuse(hints.InvalidValue, `The lines of %s end in \r\n and those of 'old' in \n. Use \r\n in 'old' and 'new'.`, file)
	case at < 0:
		return version{}, old.refuse(hints.InvalidValue, "The text in 'old' is not in %s. Read the file and copy the text exactly.", file)
	case bytes.Contains(text[at+1:], wanted):
		return version{}, old.refuse(hints.InvalidValue, "The text in 'old' is in %s more than once. Add text around it until it matches once.", file)
	}
	earlier.Contents = slices.Concat(text[:at], []byte(r.arg("new").Text()), text[at+len(wanted):])
	return earlier, nil
}

func (v version) checkText() error {
	switch {
	case !v.Exists:
		return errMissing
	case !utf8.Valid(v.Contents):
		return errNotText
	}
	return nil
}

func (s *sandbox) readText(r request) ([]byte, error) {
	name, err := s.locateFile(r.arg("path"))
	if err != nil {
		return nil, err
	}
	r.Data.ReadFile(identity(name))
	file, err := s.read(name, tools.MaxResultBytes)
	if err != nil {
		return nil, err
	}
	if err := file.checkText(); err != nil {
		return nil, err
	}
	return jsonval.Object("path", r.arg("path").Raw(), "contents", jsonval.Quote(string(file.Contents))), nil
}

func (s *sandbox) list(r request) ([]byte, error) {
	folder, err := s.locate(r.arg("path"))
	if err != nil {
		return nil, err
	}
	after, err := r.arg("after").asName()
	if err != nil {
		return nil, err
	}
	names, err := s.names(folder)
	if err != nil {
		return nil, err
	}
	// Names are compared as the caller sees them, or one that is not UTF-8 could recur on every page.
	visible := func(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
	names = slices.DeleteFunc(names, func(name string) bool { return visible(name) <= after || isTemporary(name) })
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(visible(a), visible(b)) })

	page := newPage(r)
	for _, name := range names {
		info, err := s.root.Lstat(path.Join(folder, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if !page.add("name", jsonval.Quote(visible(name)), describe(folder, visible(name), info)) {
			break
		}
	}
	return page.output(), nil
}

func (s *sandbox) names(folder string) ([]string, error) {
	info, err := s.root.Lstat(folder)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, errNotFolder
	}
	file, err := s.open(folder)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(0)
}

func describe(folder, name string, info fs.FileInfo) []byte {
	pairs := []string{"name", jsonval.Quote(name), "path", jsonval.Quote(path.Join(folder, name)), "type"}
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
