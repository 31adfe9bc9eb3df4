package hints

import (
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

const maxDepth = 24

// elided is what Node prints in place of a value that is nested too deeply.
var elided = lazy.Regexp(`^\[(?:Array|Object|(?:Circular|class|Function)\b.*)\]$`)

// node is a value in JSON, or in the look-alike that Node, Python, Go or Rust prints.
type node struct {
	name     string // empty in a list
	text     string
	children []node
}

// literalParser reads such values. It never fails: errors cut their bodies
// short, and what comes before the cut still counts.
type literalParser struct {
	text string
	at   int
}

func (p *literalParser) members(depth int) []node {
	var members []node
	for p.skip(" \t\r\n,"); p.at < len(p.text); p.skip(" \t\r\n,") {
		if strings.IndexByte("}])", p.text[p.at]) >= 0 {
			p.at++
			break
		}
		member := p.value(depth, ":,\n{}[]()")
		p.skip(" ")
		if byteAt(p.text, p.at) == ':' {
			name := member.text
			p.at++
			p.skip(" \t\r\n")
			member = p.value(depth, ",\n{}[]()")
			member.name = name
		}
		members = append(members, member)
	}
	return members
}

func (p *literalParser) value(depth int, stops string) node {
	if from, to, ok := quotedAt(p.text, p.at); ok {
		p.at = min(span(p.text, to, `\`)+1, len(p.text))
		return node{text: unescape(p.text[from:to])}
	}
	start := p.at
	p.at += until(p.text[start:], stops)
	word := strings.TrimSpace(p.text[start:p.at])
	if strings.IndexByte("{[(", byteAt(p.text, p.at)) >= 0 {
		p.at++
		if depth < maxDepth {
			members := p.members(depth + 1)
			if p.text[p.at-1] == ']' && strings.HasPrefix(p.text[p.at:], " {") {
				// That was Node's tag for the object that follows: [Object: null prototype] {
				return p.value(depth+1, stops)
			}
			if len(members) == 1 && elided().MatchString(p.text[start:p.at]) {
				return node{}
			}
			return node{children: members}
		}
	}
	if word == "null" || word == "undefined" || word == "None" || word == "nil" {
		return node{}
	}
	return node{text: word}
}

// skip also passes line breaks that are still escaped, as in Python's b'…'.
func (p *literalParser) skip(set string) {
	for p.at = span(p.text, p.at, set); strings.HasPrefix(p.text[p.at:], `\n`); {
		p.at = span(p.text, p.at+2, set)
	}
}

func unescape(text string) string {
	var out strings.Builder
	for {
		before, after, ok := strings.Cut(text, `\`)
		out.WriteString(before)
		if !ok || after == "" {
			return out.String()
		}
		r, _, rest, err := strconv.UnquoteChar(text[len(before):], '"')
		if err != nil {
			out.WriteByte(after[0])
			rest = after[1:]
		} else {
			out.WriteRune(r)
		}
		text = rest
	}
}

// scalar is the node's text, or that of the first thing in it, as in Some("x").
func (n node) scalar() string {
	for len(n.children) > 0 && n.children[0].name == "" {
		n = n.children[0]
	}
	return n.text
}
