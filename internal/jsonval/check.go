package jsonval

// TooDeep reports whether text, valid or not, nests deeper than MaxDepth.
func TooDeep[T ~string | ~[]byte](text T) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}

// RepeatedName finds a name that stands twice in one object. Programs disagree
// on which of the two counts, so a check could pass on one and a tool act on the other.
func (v *Value) RepeatedName() (name string, found bool) {
	for node := range v.Walk() {
		if !node.IsObject() {
			continue
		}
		for _, m := range node.Members() {
			if node.member(m.Name) != m.Value {
				return m.Name, true
			}
		}
	}
	return "", false
}
