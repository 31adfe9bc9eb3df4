package tools

import (
	"errors"
	"regexp"
	gosyntax "regexp/syntax"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dlclark/regexp2/v2/syntax"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// patternTime is how long all the backtracking matches of one check may take together.
	patternTime = time.Second
	// patternStack bounds the memory of one such match, in 8-byte words.
	patternStack = 4 << 20
)

// compilePattern reads a pattern as ECMA-262 does with the u flag. Where Go's
// engine can match it, it does: that takes time in proportion to the text.
func compilePattern(source string, shared *allowance) (jsonschema.Regexp, error) {
	respelled, safe := goSpelling(source)
	if safe {
		if re, err := regexp.Compile(respelled); err == nil {
			return linear{re, source, programSize(respelled), shared}, nil
		}
	}
	stack := regexp2.OptionMaxBacktrackingStackSize(patternStack)
	re, err := regexp2.Compile(strictSpelling(source), regexp2.ECMAScript|regexp2.Unicode, stack)
	if err != nil {
		// Patterns also come from Python, and from JavaScript without the flag.
		// The ECMAScript option alone would read their \p{L} and \z as letters.
		if re, err = regexp2.Compile(respelled, regexp2.RE2, stack); err != nil {
			return nil, withoutRespelling(err, source)
		}
	}
	return backtracking{re, source, shared}, nil
}

// withoutRespelling makes a syntax error quote the pattern as it was written.
func withoutRespelling(err error, source string) error {
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		fault.Expr = source
	}
	return err
}

// programSize is the most instructions that Go's engine runs for one character.
func programSize(valid string) int {
	tree, _ := gosyntax.Parse(valid, gosyntax.Perl)
	program, _ := gosyntax.Compile(tree.Simplify())
	return len(program.Inst)
}

type linear struct {
	re     *regexp.Regexp
	source string
	size   int
	shared *allowance
}

func (l linear) String() string { return l.source }

func (l linear) MatchString(text string) bool {
	const brief = 1 << 24 // instructions
	l.shared.step()
	if len(text) < brief/l.size {
		return l.re.MatchString(text)
	}
	return l.re.MatchReader(stoppable{strings.NewReader(text), l.shared})
}

// stoppable is a text whose reading ends the check once the time is up.
type stoppable struct {
	text   *strings.Reader
	shared *allowance
}

func (s stoppable) ReadRune() (r rune, size int, err error) {
	s.shared.step()
	return s.text.ReadRune()
}

// backtracking is not safe for concurrent use.
type backtracking struct {
	re     *regexp2.Regexp
	source string
	shared *allowance
}

func (b backtracking) String() string { return b.source }

func (b backtracking) MatchString(text string) bool {
	a := b.shared
	matched, err := false, regexp2.ErrMatchTimeout
	if a.backtracking > 0 && !a.late.Load() {
		// A timeout starts regexp2's clock, a goroutine that ends by itself a second after the last deadline.
		b.re.MatchTimeout = a.backtracking
		start := time.Now()
		matched, err = b.re.MatchString(text)
		a.backtracking -= time.Since(start)
	}
	if errors.Is(err, regexp2.ErrMatchTimeout) {
		panic(&gaveUp{"time", b.source, text})
	} else if err != nil {
		panic(&gaveUp{"memory", b.source, text})
	}
	return matched
}
