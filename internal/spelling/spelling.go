// Package spelling finds the word that somebody meant.
package spelling

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known word that word is probably a misspelling of.
func Nearest(word string, known []string) (best string, found bool) {
	least := 0
	for _, other := range known {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(other))
		if distance <= max(len(other)/3, min(2, len(other)/2)) && (!found || distance < least) {
			best, least, found = other, distance, true
		}
	}
	return best, found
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
