package rows

import (
	"slices"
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

// identifier is a name, which may be quoted.
const identifier = "(?:[\"\\[`]([^\"\\]`]+)[\"\\]`]|([\\pL\\pN_$]+))"

var (
	comment    = lazy.Regexp(`(?s)--[^\n]*|/\*.*?\*/`)
	setToClock = lazy.Regexp(`(?i)(\bset\s+|,\s*|(?:^|\b(?:begin|then|else|loop))\s*new\.)` + identifier +
		`\s*:?=([^=]*?)(?:'now'|\bnow\s*\(|current_timestamp|localtimestamp|_timestamp\s*\(|(?:unixepoch|datetime|julianday)\s*\(\s*\))`)
	notTheTime = lazy.Regexp(`(?i)\b(?:where|and|or|when|then|if)\b|[<>|]`)
	testsValue = lazy.Regexp(`(?is)\b(?:if|elsif|when)\s[^;]*?\bnew\.\S+?\s*(?:(?:=|<>|!=)\s*(?:'|\d|true|false)|\sin\s*\()[^;]*?\b(?:then|begin)\b`)
	endsGuard  = lazy.Regexp(`(?i)^\s*end\b`)
	written    = lazy.Regexp(`(?i)\b(?:update(?:\s+or\s+\w+|\s+only)?|insert(?:\s+or\s+\w+)?\s+into)\s+(?:[^\s.]+\.)?` + identifier)
)

// Stamps names, in lower case, a table's columns that triggers set to the time. It takes
// the source of the table's own triggers and of others, and the names that the table goes by.
func Stamps(own, others string, names ...string) map[string]bool {
	stamps := map[string]bool{}
	for i, source := range []string{own, others} {
		// A time that is set only when a column has some value, such as paid_at, is data like any other.
		guarded := false
		for statement := range strings.SplitSeq(comment().ReplaceAllString(source, " "), ";") {
			guarded = guarded && !endsGuard().MatchString(statement) || testsValue().MatchString(statement)
			for _, match := range setToClock().FindAllStringSubmatch(statement, -1) {
				isOurs := i == 0
				if table := tableWritten(statement); table != "" && !strings.HasSuffix(match[1], ".") {
					isOurs = slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, table) })
				}
				if isOurs && !guarded && !notTheTime().MatchString(match[4]) {
					stamps[strings.ToLower(match[2]+match[3])] = true
				}
			}
		}
	}
	return stamps
}

// tableWritten is the last table that a statement names to be written. An upsert's UPDATE SET names none.
func tableWritten(statement string) (table string) {
	for _, match := range written().FindAllStringSubmatch(statement, -1) {
		if !strings.EqualFold(match[2], "set") {
			table = match[1] + match[2]
		}
	}
	return table
}
