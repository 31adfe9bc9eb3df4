package hints

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// matches returns the named groups of each match, and the whole of it under
// "". Of several groups with one name, the first that took part counts.
func matches(pattern *regexp.Regexp, text string, limit int) (all []map[string]string) {
	for _, found := range pattern.FindAllStringSubmatch(text, limit) {
		groups := map[string]string{}
		for i, name := range pattern.SubexpNames() {
			if groups[name] == "" {
				groups[name] = found[i]
			}
		}
		all = append(all, groups)
	}
	return all
}

// clue is a pattern that points to a category. Besides groups named key, value,
// table (the one referred to), constraint and owner (the constraint's table), it
// can use the shorthands below. Case is ignored, and ^ and $ match at each line.
type clue struct {
	category Category
	pattern  func() *regexp.Regexp
	// todo replaces the category's advice.
	todo string
	// loose is set for a signature whose key may also be a word of someone else's sentence.
	loose bool
}

var shorthands = strings.NewReplacer(
	"(?P<", "(?P<", // a group's name is no shorthand
	"<key>", "['\"`]?(?P<key>[\\pL_$/#-][\\pL\\pN_$./\\[\\]-]*)['\"`]?",
	"<'key'>", "['\"`](?P<key>[^'\"`\\n]+)['\"`]",
	"<value>", `(?:'(?P<value>[^\n]*?)'\B|"(?P<value>[^\n]*?)"\B|(?P<value>[^\s,;]*[^\s,;.:)]))`,
	"<'value'>", `(?:'(?P<value>[^\n]*?)'\B|"(?P<value>[^\n]*?)"\B)`,
	"<id>", `(?:'(?P<value>[^'\n]+)'|"(?P<value>[^"\n]+)"|#?(?P<value>[^\s,;:]*[\d@_-](?:[^\s,;:]*[^\s,;:.)])?))`,
	"<field>", `(?:field|param|parameter|argument|property|attribute|option|flag|header|column)`,
	"<q>", "['\"`]",
)

func on(category Category, pattern string) clue {
	return clue{category: category, pattern: sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("(?im)" + shorthands.Replace(pattern))
	})}
}

func (c clue) advise(todo string) clue {
	c.todo = todo
	return c
}

func (c clue) loosely() clue {
	c.loose = true
	return c
}

// sighting is a clue that was found, and the line that it starts in.
type sighting struct {
	clue
	line string
}

func (c clue) seenAt(text string, at int) sighting {
	at = span(text, at, "\n")
	return sighting{c, text[strings.LastIndexByte(text[:at], '\n')+1 : at+until(text[at:], "\n")]}
}

// firstOf finds the first clue of the table that is in text, leaving out some categories.
func firstOf(clues []clue, text string, except []Category) sighting {
	for _, c := range clues {
		if slices.Contains(except, c.category) {
			continue
		}
		if at := c.pattern().FindStringIndex(text); at != nil {
			return c.seenAt(text, at[0])
		}
	}
	return sighting{}
}

// earliestOf finds the clue on the earliest line of text, so that the first of
// several complaints is the one explained.
func earliestOf(clues []clue, text string) (found sighting) {
	earliest := len(text)
	for _, c := range clues {
		if at := c.pattern().FindStringIndex(text); at != nil {
			if start := strings.LastIndexByte(text[:at[0]], '\n'); start < earliest {
				found, earliest = c.seenAt(text, at[0]), start
			}
		}
	}
	return found
}
