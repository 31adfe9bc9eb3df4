package hints

import (
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// mark is what stands around a word that an error gives as a name.
type mark struct {
	before, after func(string) bool
	// inCode is set if the word must also be spelled as code is: page_size, pageSize.
	inCode bool
}

func around(before, after string, inCode bool) mark {
	starts := lazy.Regexp(`(?i)(?:` + shorthands.Replace(before) + `)$`)
	ends := lazy.Regexp(`(?i)^(?:` + shorthands.Replace(after) + `)`)
	return mark{
		before: func(text string) bool { return starts().MatchString(text) },
		after:  func(text string) bool { return ends().MatchString(text) },
		inCode: inCode,
	}
}

const (
	// leading is what a path has before its last name, and trailing after it.
	leading   = `[\w$#./\[\]-]*`
	trailing  = `[\d.\[\]]*`
	clauseEnd = trailing + `(?:$|[\n,;)"]| \(|\. )`
)

var (
	marks = []mark{
		around(`<q>`+leading, trailing+`<q>`, false),
		around(`\$\.`+leading, ``, false),
		around(`\b<field>(?:s|\(s\))?[:=] ?`+leading, clauseEnd, false),
		around(`\bmissing (?:\w+ ){0,2}<field>s? `+leading, clauseEnd, false),
		around(`(?:→|\b(?:expected|received) .*) at `+leading, ``, false), // zod
		around(`\b(?:missing|<field>|env var|variable) `+leading, ``, true),
		// A state or a product may be spelled as code too, so this takes a validator's words.
		around(``, `:| (?:must|should) (?:not )?(?:be (?:[<>=\d]|`+valueWord+`\b|unique|provided|specified|present|set)|match|have|contain)|`+
			` (?:is|are) (?:required|missing|mandatory|invalid|too )| can(?:no|')t be (?:blank|empty|null|negative)`, true),
	}
	codeName = lazy.Regexp(`^[a-z][a-z\d]*(?:(?:_[a-z]+\d?)+|(?:[A-Z][a-z]*\d?)+)$|^[A-Z]+(?:_[A-Z]+)+$`)
)

// isMarked reports whether text anywhere sets word apart as a name.
func isMarked(word, text string) bool {
	const context, maxPlaces = 128, 16
	inCode := codeName().MatchString(word)
	for at, places := 0, 0; places < maxPlaces; places++ {
		skipped := strings.Index(text[at:], word)
		if skipped < 0 {
			break
		}
		from := at + skipped
		at = from + len(word)
		if inWord(byteAt(text, from-1)) || inWord(byteAt(text, at)) {
			continue
		}
		before, after := text[max(from-context, 0):from], text[at:min(at+context, len(text))]
		for _, m := range marks {
			if (inCode || !m.inCode) && m.before(before) && m.after(after) {
				return true
			}
		}
	}
	return false
}

func inWord(c byte) bool { return c == '_' || isAlphanumeric(c) }

// argumentLike returns the name in args, at any depth, that is word but for its
// case and separators. It returns "" if there is none.
func argumentLike(word string, args *jsonval.Value) (name string) {
	squashed := squash(word)
	for node := range args.Walk() {
		if node.Name == word {
			return word
		}
		if name == "" && squash(node.Field()) == squashed {
			name = node.Field()
		}
	}
	return name
}

// confirm keeps a key that a loose clue caught only if the call has such an
// argument, or if the error marks it.
func (c *culprit) confirm(args *jsonval.Value) {
	if !c.loose {
		return
	}
	if name := argumentLike(c.key, args); name != "" {
		c.key = name
	} else if !c.marked {
		c.key = ""
	}
}
