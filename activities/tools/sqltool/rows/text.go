package rows

import (
	"strings"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

// This file reads as much of SQL as is needed to refuse a statement early. What one changes is never taken from its text.

// SkipBlanks drops the spaces and comments at the start of a text.
func (d Dialect) SkipBlanks(sql string) string {
	for {
		sql = strings.TrimLeft(sql, " \t\n\r\f\v\ufeff")
		switch {
		case strings.HasPrefix(sql, "--"):
			ends := "\n"
			if d.NestsComments {
				ends = "\n\r" // PostgreSQL has both habits
			}
			end := strings.IndexAny(sql, ends)
			if end < 0 {
				return ""
			}
			sql = sql[end:]
		case strings.HasPrefix(sql, "/*"):
			sql = d.afterComment(sql[2:])
		default:
			return sql
		}
	}
}

func (d Dialect) afterComment(sql string) string {
	for depth := 1; depth > 0 && sql != ""; {
		switch {
		case strings.HasPrefix(sql, "*/"):
			depth, sql = depth-1, sql[2:]
		case d.NestsComments && strings.HasPrefix(sql, "/*"):
			depth, sql = depth+1, sql[2:]
		default:
			sql = sql[1:]
		}
	}
	return sql
}

// Verb is a statement's first word in capitals, and the text after it.
func (d Dialect) Verb(sql string) (verb, rest string) {
	for sql = d.SkipBlanks(sql); strings.HasPrefix(sql, "("); {
		sql = d.SkipBlanks(sql[1:])
	}
	rest = strings.TrimLeftFunc(sql, func(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' })
	return strings.ToUpper(sql[:len(sql)-len(rest)]), rest
}

var (
	setToClock = lazy.Regexp(`(?i)([\pL\pN_$]+)["\]` + "`" + `]?\s*:?=([^;=]*?)(?:\bnow\b|current_timestamp|localtimestamp|_timestamp\s*\(|(?:unixepoch|datetime|julianday)\s*\(\s*\))`)
	condition  = lazy.Regexp(`(?i)\b(?:where|and|or|when|then|if)\b|[<>]`)
)

// Stamps names, in lower case, the columns that the source of a table's triggers sets to the time.
func Stamps(source string) map[string]bool {
	names := map[string]bool{}
	for _, match := range setToClock().FindAllStringSubmatch(source, -1) {
		if !condition().MatchString(match[2]) {
			names[strings.ToLower(match[1])] = true
		}
	}
	return names
}
