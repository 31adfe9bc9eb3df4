package folder

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

const ignoreFile = ".gitignore"

// rules are those of one ignore file, over those that rank below it.
type rules struct {
	patterns []pattern
	// above is the way from the file's folder to the root, and below that from the root to it. One of them is empty.
	above, below string
	outer        *rules
}

type pattern struct {
	glob                       string
	negated, dirOnly, anchored bool
}

func (r *rules) with(text, above, below string) *rules {
	added := &rules{above: above, below: below, outer: r}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		trimmed := strings.TrimRight(line, " ")
		if strings.HasSuffix(trimmed, `\`) && trimmed != line {
			trimmed += " "
		}
		if trimmed == "" || trimmed[0] == '#' {
			continue
		}
		var p pattern
		trimmed, p.negated = strings.CutPrefix(trimmed, "!")
		trimmed, p.dirOnly = strings.CutSuffix(trimmed, "/")
		p.anchored = strings.Contains(trimmed, "/")
		p.glob = strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(trimmed, "/"))
		// For git, a/** is what is inside a.
		if strings.HasSuffix(p.glob, "/**") {
			p.glob += "/*"
		}
		if doublestar.ValidatePattern(p.glob) {
			added.patterns = append(added.patterns, p)
		}
	}
	if added.patterns == nil {
		return r
	}
	return added
}

// within adds the ignore file of a folder, which dir has open under the given name.
func (r *rules) within(dir *os.Root, name, folder string) *rules {
	text, _ := readAll(dir, path.Join(name, ignoreFile), 0, MaxIgnoredBytes) // most have none
	return r.with(string(text), "", strings.TrimPrefix(folder+"/", "./"))
}

// ignore does not look at the folders above name.
func (r *rules) ignore(name string, isDir bool) bool {
	for ; r != nil; r = r.outer {
		whole, last := r.above+name[len(r.below):], path.Base(name)
		for _, p := range slices.Backward(r.patterns) {
			subject := last
			if p.anchored {
				subject = whole
			}
			if (isDir || !p.dirOnly) && doublestar.MatchUnvalidated(p.glob, subject) {
				return !p.negated
			}
		}
	}
	return false
}

var excludesFile = lazy.Regexp(`(?im)^\s*excludesfile\s*=\s*"?([^"\r\n]*?)"?\s*$`)

// outerRules are those that come from outside a root: the user's own, and those of the repository around it.
// text changes when they do.
func outerRules(root string) (r *rules, text string) {
	home, _ := os.UserHomeDir() // without one there are no such files
	contents := func(parts ...string) string {
		data, _ := os.ReadFile(filepath.Join(parts...))
		return string(data)
	}
	way := []string{root}
	for {
		if _, err := os.Lstat(filepath.Join(way[0], ".git")); err == nil {
			break
		} else if filepath.Dir(way[0]) == way[0] {
			way = []string{root}
			break
		}
		way = slices.Insert(way, 0, filepath.Dir(way[0]))
	}
	add := func(from, file string) {
		above := strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(root, from))+"/", "/")
		r, text = r.with(file, above, ""), text+"\x00"+file
	}
	own := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	global := filepath.Join(own, "git", "ignore")
	if match := excludesFile().FindStringSubmatch(contents(home, ".gitconfig") + "\n" + contents(own, "git", "config")); match != nil {
		global = strings.Replace(match[1], "~", home, 1)
	}
	add(way[0], contents(global))
	add(way[0], contents(way[0], ".git", "info", "exclude"))
	for _, dir := range way[:len(way)-1] {
		add(dir, contents(dir, ignoreFile))
	}
	return r, text
}

// rulesFor returns those that apply to a path, and whether a folder on the way to it is ignored.
func rulesFor(root *os.Root, name string) (r *rules, inIgnored bool) {
	r, _ = outerRules(root.Name())
	r = r.within(root, ".", ".")
	for at, c := range []byte(name) {
		if c == '/' {
			inIgnored = inIgnored || r.ignore(name[:at], true) || path.Base(name[:at]) == ".git"
			r = r.within(root, name[:at], name[:at])
		}
	}
	return r, inIgnored
}

// Ignored reports whether git would now ignore a file.
func Ignored(root *os.Root, name string) bool { return ignorer(root)(name) }

// ignorer is Ignored for many files. It reads the rules of each folder once.
func ignorer(root *os.Root) func(name string) bool {
	byFolder, inIgnored := map[string]*rules{}, map[string]bool{}
	return func(name string) bool {
		dir := path.Dir(name)
		if _, known := byFolder[dir]; !known {
			byFolder[dir], inIgnored[dir] = rulesFor(root, name)
		}
		return inIgnored[dir] || byFolder[dir].ignore(name, false)
	}
}

// Walk visits, in order, the regular files at or below a path, but for those below it that git ignores.
func Walk(root *os.Root, start string, visit func(name string) error) error {
	outer, _ := rulesFor(root, start)
	byFolder := map[string]*rules{path.Dir(start): outer}
	return fs.WalkDir(root.FS(), start, func(name string, entry fs.DirEntry, err error) error {
		if err != nil && name == start {
			return err
		}
		r := byFolder[path.Dir(name)]
		switch skipped := err != nil || name != start && (entry.Name() == ".git" || IsTemporary(entry.Name()) || r.ignore(name, entry.IsDir())); {
		case skipped && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() && name != ".":
			byFolder[name] = r.within(root, name, name)
		case !skipped && entry.Type().IsRegular():
			return visit(name)
		}
		return nil
	})
}
