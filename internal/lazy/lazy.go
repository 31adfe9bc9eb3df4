// Package lazy puts off work that would slow the start of every command.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern on first use, and panics then if it is not valid.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
