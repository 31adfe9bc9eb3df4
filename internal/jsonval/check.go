package jsonval

import (
	"strings"

	"github.com/tidwall/gjson"
)

// MaxDepth is the deepest nesting that arguments may have.
const MaxDepth = 100

// Valid answers as json.Valid does, several times faster.
func Valid[T ~string | ~[]byte](text T) bool {
	const decodableDepth = 10_000 // by encoding/json
	doc := string(text)
	return !deeperThan(decodableDepth, doc) && gjson.Valid(doc)
}

// TooDeep reports whether text, valid or not, nests deeper than MaxDepth.
func TooDeep[T ~string | ~[]byte](text T) bool { return deeperThan(MaxDepth, string(text)) }

func deeperThan(limit int, text string) bool {
	// Counting is far quicker than scanning, and mostly settles it.
	if strings.Count(text, "{")+strings.Count(text, "[") <= limit {
		return false
	}
	for at, depth := 0, 0; at < len(text); {
		at, depth = containerEnd(text, at)
		if depth > limit {
			return true
		}
	}
	return false
}

// RepeatedName finds a name that stands twice in one object. Programs disagree
// on which of the two counts, so a check could pass on one and a tool act on the other.
func (v *Value) RepeatedName() (name string, found bool) { return repeatedName(v.Raw(), 0) }

func repeatedName(raw string, depth int) (string, bool) {
	if raw == "" || raw[0] != '{' && raw[0] != '[' || depth > MaxDepth || !strings.Contains(raw, "{") {
		return "", false
	}
	seen := map[string]struct{}{}
	for name, member := range split(raw) {
		if raw[0] == '{' {
			known := len(seen)
			seen[name] = struct{}{}
			if len(seen) == known {
				return name, true
			}
		}
		if name, found := repeatedName(member, depth+1); found {
			return name, true
		}
	}
	return "", false
}
