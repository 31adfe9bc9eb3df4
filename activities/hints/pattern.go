package hints

import (
	"regexp"
	"sync"
)

// lazy compiles a pattern on first use, since every command imports this package.
func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// match returns the named groups of the first match, and the whole of it under
// "". Of several groups with one name, the first that took part counts.
func match(pattern *regexp.Regexp, text string) map[string]string {
	found := pattern.FindStringSubmatch(text)
	if found == nil {
		return nil
	}
	groups := map[string]string{}
	for i, name := range pattern.SubexpNames() {
		if groups[name] == "" {
			groups[name] = found[i]
		}
	}
	return groups
}
