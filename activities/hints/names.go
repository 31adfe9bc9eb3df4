package hints

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

var (
	// notNames stand where a field's name could, in sentences that name none.
	notNames = strings.Fields(`a an the this that it you there which and or but is are was has have be of in for to not value values input field fields
		parameter parameters param argument arguments property request body data object string number integer array error item items
		length required missing ensure entity record resource`)
	expression       = lazy.Regexp(`^\w+\(+([^():]+)`)
	constraintSuffix = lazy.Regexp(`(?i)^(.+?)_(?:f?key|check|unique|foreign)\d*$`)
	indexOnColumn    = lazy.Regexp(`(?i)^(?:uq|uk|ux|uniq|unique|idx|ix|index)_\w+?s_(?:on_)?(\w+)$`)
	indexName        = lazy.Regexp(`(?i)^(?:uq|uk|ux|un|uniq|unique|idx|ix|index|pk|fk|chk|ck)_|_(?:idx|index|uq|uk|ux|pkey|fk|chk)$|^primary$`)
)

// culprit is what an error blames.
type culprit struct {
	key, value string
	// loose is set if the key may be just a word of a sentence, and marked if the error sets it apart as a name.
	loose, marked bool
	// table is the one that a foreign key refers to.
	table string
	// constraint, of the table owner, may be named after the column.
	constraint, owner string
}

// locate finds the culprit, asking the most exact sources first.
func (f facts) locate(category Category, signature sighting, text string) culprit {
	var c culprit
	if signature.category == category {
		c.gather([]clue{signature.clue}, category, text, false)
	}
	c.gather(signatures, category, text, false)
	if c.key == "" || c.key == f.key {
		c.key, c.value, c.loose = f.key, cmp.Or(c.value, f.value), false
	}
	c.key = cmp.Or(c.key, columnOf(c.constraint, c.owner, category))
	if signature.category != category {
		text = strings.ReplaceAll(text, "404 Not Found", "") // which names no record 404
		c.gather(phrases, category, text, true)
		if category != PermissionDenied && category != FileNotFound {
			c.gather(mentions, "", text, true)
		}
	}
	c.marked = c.loose && isMarked(c.key, text)
	c.table = cmp.Or(c.table, referredTo(c.key))
	return c
}

// gather fills what is still unknown from the clues of one category. Loose clues
// also catch ordinary words and the names of types, which are keys only in quotes.
func (c *culprit) gather(clues []clue, category Category, text string, loose bool) {
	for _, clue := range clues {
		if clue.category != category {
			continue
		}
		for _, groups := range matches(clue.pattern(), text, 3) {
			key, value := LastName(groups["key"]), groups["value"]
			quoted := strings.Contains(groups[""], key+`"`) || strings.Contains(groups[""], key+"'")
			if loose && !quoted && (slices.Contains(notNames, strings.ToLower(key)) || typeName().MatchString(groups["key"]+": ")) {
				key = ""
			}
			if c.key != "" && key != "" && key != c.key {
				continue // a complaint about another field
			}
			if strings.Contains(groups["key"], ", ") {
				value, _, _ = strings.Cut(value, ", ")
			}
			if key != "" {
				c.loose = (loose || clue.loose) && (c.key == "" || c.loose)
			}
			c.key, c.value, c.table = cmp.Or(c.key, key), cmp.Or(c.value, value), cmp.Or(c.table, groups["table"])
			c.constraint, c.owner = cmp.Or(c.constraint, groups["constraint"]), cmp.Or(c.owner, groups["owner"])
		}
	}
}

// LastName is the last name of a path, in the first column of a composite.
func LastName(path string) string {
	path, _, _ = strings.Cut(path, ",")
	if found := expression().FindStringSubmatch(path); found != nil { // an index on lower(email)
		path = found[1]
	}
	parts := strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune("./[]'\"`#", r) })
	for _, part := range slices.Backward(parts) {
		if strings.ContainsFunc(part, unicode.IsLetter) {
			return strings.TrimLeft(strings.TrimSpace(part), "-$")
		}
	}
	return ""
}

// columnOf reads a column from the name that a database gives a constraint by
// default, such as orders_customer_id_fkey. The owner, its table, may be unknown.
func columnOf(constraint, owner string, category Category) string {
	name := LastName(constraint)
	found := constraintSuffix().FindStringSubmatch(name)
	if column := indexOnColumn().FindStringSubmatch(name); found == nil && column != nil && category == UniqueViolation {
		return column[1]
	}
	if found == nil {
		// MySQL names a unique key after its column, and MariaDB a check table.column.
		if indexName().MatchString(name) || category != UniqueViolation && !strings.Contains(constraint, ".") {
			return ""
		}
		return name
	}
	if owner != "" {
		if column, ok := strings.CutPrefix(found[1], owner+"_"); ok {
			return column
		}
		return ""
	}
	if _, column, ok := strings.Cut(found[1], "s_"); ok {
		return column
	}
	if _, column, ok := strings.Cut(found[1], "_"); ok || category != UniqueViolation {
		return column
	}
	return name // a column such as api_key
}

// referredTo guesses the table from a column such as customer_id or vendorId.
func referredTo(column string) string {
	for _, ending := range []string{"_id", "Id", "ID"} {
		if name, ok := strings.CutSuffix(column, ending); ok {
			return strings.TrimSuffix(name, "_")
		}
	}
	return ""
}
