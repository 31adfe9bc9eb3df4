// Package template resolves ${root.path} references in text and in JSON. It
// serves both the references between steps and the templates of tools files.
package template

import (
	"slices"
	"strings"
)

// Ref is one reference: ${steps.3.id} has the root "steps" and the path 3, id.
type Ref struct {
	Root string
	Path []string
	// Segments is set by a plus, as in ${+result.name}: in a URL's path, the value keeps its slashes.
	Segments bool
}

// String is the reference as it is written.
func (r Ref) String() string {
	opener := "${"
	if r.Segments {
		opener += "+"
	}
	return opener + strings.Join(append([]string{r.Root}, r.Path...), ".") + "}"
}

// Part is a run of plain text, or a reference.
type Part struct {
	Text string
	Ref  *Ref
}

// Steps is the root of references between steps. A digit must follow it, so
// that a program's own ${steps.length} is plain text.
const Steps = "steps"

// Parse splits text at its references to the given roots. Before "{root…", each
// pair of dollar signs is one plain one. Any other "${…}" is plain text as it stands.
func Parse(text string, roots ...string) []Part {
	var parts []Part
	var plain strings.Builder
	flush := func() {
		if plain.Len() > 0 {
			parts = append(parts, Part{Text: plain.String()})
			plain.Reset()
		}
	}
	for {
		before, dollars, rest := nextOpener(text, roots)
		plain.WriteString(before + dollars[:len(dollars)/2])
		text = rest
		if dollars == "" {
			break
		}
		if len(dollars)%2 == 0 {
			continue
		}
		// Stopping at either brace keeps a text full of openers linear.
		end := 1 + strings.IndexAny(rest[1:], "{}")
		if rest[end] != '}' {
			plain.WriteString("$")
			continue
		}
		flush()
		inside, segments := strings.CutPrefix(rest[1:end], "+")
		names := strings.Split(inside, ".")
		parts, text = append(parts, Part{Ref: &Ref{Root: names[0], Path: names[1:], Segments: segments}}), rest[end+1:]
	}
	flush()
	return parts
}

// nextOpener cuts text around the first run of dollar signs that stands before "{root".
func nextOpener(text string, roots []string) (before, dollars, rest string) {
	for from := 0; ; {
		at := strings.Index(text[from:], "${")
		if at < 0 {
			return text, "", ""
		}
		from += at + 1
		if slices.ContainsFunc(roots, func(root string) bool { return opens(text[from+1:], root) }) {
			before = strings.TrimRight(text[:from], "$")
			return before, text[len(before):from], text[from:]
		}
	}
}

func opens(text, root string) bool {
	if root != Steps {
		text = strings.TrimPrefix(text, "+")
	}
	rest, found := strings.CutPrefix(text, root)
	if root == Steps {
		return found && len(rest) > 1 && rest[0] == '.' && '0' <= rest[1] && rest[1] <= '9'
	}
	return found && rest != "" && (rest[0] == '.' || rest[0] == '}')
}

// Format writes parts so that Parse, with the same roots, gives them back.
func Format(parts []Part, roots ...string) string {
	var out strings.Builder
	for i, part := range parts {
		if part.Ref != nil {
			out.WriteString(part.Ref.String())
			continue
		}
		for rest := part.Text; rest != ""; {
			var before, dollars string
			before, dollars, rest = nextOpener(rest, roots)
			out.WriteString(before + dollars + dollars)
		}
		if i+1 < len(parts) {
			out.WriteString(part.Text[len(strings.TrimRight(part.Text, "$")):])
		}
	}
	return out.String()
}

// Sole returns the reference of a text that is exactly one reference, or nil.
func Sole(parts []Part) *Ref {
	if len(parts) != 1 {
		return nil
	}
	return parts[0].Ref
}
