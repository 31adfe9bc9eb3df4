// Package decimal adds JSON numbers without rounding.
package decimal

import (
	"math/big"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

// Bounded, so that a sum takes no time.
var number = lazy.Regexp(`^-?\d{1,200}(\.\d{1,200})?([eE][-+]?\d{1,2})?$`)

// Add returns the sum, or false if either text is not a number of ordinary size.
func Add(a, b string) (sum string, ok bool) {
	if !number().MatchString(a) || !number().MatchString(b) {
		return "", false
	}
	x, _ := new(big.Rat).SetString(a)
	y, _ := new(big.Rat).SetString(b)
	digits, _ := x.Add(x, y).FloatPrec()
	sum = x.FloatString(digits)
	return sum, number().MatchString(sum)
}
