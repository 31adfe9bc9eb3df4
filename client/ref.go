package client

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

var (
	// refMark stands for a reference's "$". Text from outside cannot hold it, as
	// it never leaves this process.
	refMark = "ref" + rand.Text()
	// badRef is a reference that carries its error, in hex, to the call that it is given to.
	badRef = regexp.MustCompile(refMark + `\(([0-9a-f]+)\)`)

	jsonString          = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"(?:\s*:)?`)
	dollarsBeforeMark   = regexp.MustCompile(`(\$+)(` + refMark + `)`)
	dollarsBeforeEither = regexp.MustCompile(`(\$+)(` + refMark + `|\{steps\.\d)`)
)

// Ref refers to a step's output, or to the field or list item at path in it.
//
// As a whole string of the arguments it becomes that value, of any type. Within
// a longer string it becomes the value's text. It has a meaning only in a call
// that this process makes, which fails if a part of path has a dot or a brace.
func Ref(step uint32, path ...any) string {
	bad := func(problem string) string { return fmt.Sprintf("%s(%x)", refMark, problem) }
	if step == 0 {
		return bad("a reference needs a step's number, from 1, and not 0")
	}
	parts := []string{"steps", fmt.Sprint(step)}
	for _, part := range path {
		name := fmt.Sprint(part)
		if strings.ContainsAny(name, ".{}") {
			return bad(fmt.Sprintf("%q has a dot or a brace: give each part of a reference's path by itself", name))
		}
		parts = append(parts, name)
	}
	return refMark + "{" + strings.Join(parts, ".") + "}"
}

// spell returns JSON arguments with each [Ref] as the node spells it, and whether they are still literal.
func spell(args string, literal bool) (_ string, _ bool, err error) {
	if !strings.Contains(args, refMark) {
		return args, literal, nil
	}
	if bad := badRef.FindStringSubmatch(args); bad != nil {
		problem, _ := hex.DecodeString(bad[1])
		return "", false, errors.New(string(problem))
	}
	dollars := dollarsBeforeMark
	if literal {
		dollars = dollarsBeforeEither
	}
	args = jsonString.ReplaceAllStringFunc(args, func(quoted string) string {
		var text string
		switch isName := strings.HasSuffix(quoted, ":"); {
		case isName && strings.Contains(quoted, refMark):
			err = errors.New("a reference cannot be part of a field's name")
		// The node takes a field's name as it is, and says what is wrong with a string.
		case !isName && json.Unmarshal([]byte(quoted), &text) == nil:
			return jsonval.Quote(dollars.ReplaceAllString(text, "$1$1$2"))
		}
		return quoted
	})
	return strings.ReplaceAll(args, refMark, "$"), false, err
}
