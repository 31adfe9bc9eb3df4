// Package spelling finds the word that somebody meant.
package spelling

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known word that word is probably a misspelling of.
func Nearest(word string, known []string) (_ string, found bool) {
	if len(known) == 0 {
		return "", false
	}
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(other))
	}
	best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	return best, distance(best) <= max(len(best)/3, min(2, len(best)/2))
}

// Suggest names the nearest known word, or else all of them.
func Suggest(word string, known []string) string {
	if best, found := Nearest(word, known); found {
		return fmt.Sprintf("did you mean %q?", best)
	}
	if len(known) == 0 {
		return "there are none"
	}
	return "the choices are " + strings.Join(known, ", ")
}
