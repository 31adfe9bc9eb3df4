package tools

import (
	"errors"
	"regexp"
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

// allowance is the time that one check has left for backtracking.
type allowance struct {
	left time.Duration
	// err is why the pattern gave no verdict on the text. The check then has none either.
	err           error
	pattern, text string
}

// compilePattern reads a pattern as ECMA-262 does with the u flag. Where Go's
// engine can match it, it does: that needs no limit, however long the text.
func compilePattern(source string, shared *allowance) (jsonschema.Regexp, error) {
	respelled, safe := goSpelling(source)
	if safe {
		if re, err := regexp.Compile(respelled); err == nil {
			return linear{re, source}, nil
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

type linear struct {
	*regexp.Regexp
	source string
}

func (l linear) String() string { return l.source }

// backtracking is not safe for concurrent use.
type backtracking struct {
	re     *regexp2.Regexp
	source string
	shared *allowance
}

func (b backtracking) String() string { return b.source }

// MatchString cannot return an error to the validator, and leaves it in the allowance.
func (b backtracking) MatchString(text string) bool {
	a := b.shared
	if a.err != nil {
		return false
	}
	matched, err := false, regexp2.ErrMatchTimeout
	if a.left > 0 {
		// A timeout starts regexp2's clock, a goroutine that ends by itself a second after the last deadline.
		b.re.MatchTimeout = a.left
		start := time.Now()
		matched, err = b.re.MatchString(text)
		a.left -= time.Since(start)
	}
	if err != nil {
		a.err, a.pattern, a.text = err, b.source, text
	}
	return matched
}
