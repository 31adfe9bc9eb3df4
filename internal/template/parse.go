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
}

// String is the reference as it is written.
func (r Ref) String() string {
	return "${" + strings.Join(append([]string{r.Root}, r.Path...), ".") + "}"
}

// Part is a run of plain text, or a reference.
type Part struct {
	Text string
	Ref  *Ref
}

// Parse splits text at its references to the given roots. "$${root…}" is the
// plain text "${root…}", and any other "${…}" is plain text as it stands.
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
		before, after, found := strings.Cut(text, "${")
		if !found {
			break
		}
		// Stopping at either brace keeps a text full of openers linear.
		end := strings.IndexAny(after, "{}")
		root, _, _ := strings.Cut(after[:max(end, 0)], ".")
		switch {
		case end < 0 || after[end] != '}' || !slices.Contains(roots, root):
			plain.WriteString(before + "${")
			text = after
			continue
		case strings.HasSuffix(before, "$"):
			plain.WriteString(before + "{" + after[:end+1])
		default:
			plain.WriteString(before)
			flush()
			parts = append(parts, Part{Ref: &Ref{Root: root, Path: strings.Split(after[:end], ".")[1:]}})
		}
		text = after[end+1:]
	}
	plain.WriteString(text)
	flush()
	return parts
}

// Sole returns the reference of a text that is exactly one reference, or nil.
func Sole(parts []Part) *Ref {
	if len(parts) != 1 {
		return nil
	}
	return parts[0].Ref
}
