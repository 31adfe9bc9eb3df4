package builtin

import (
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// The starts of the store keys of rows, and of the index of references to them.
const (
	recordSpace   = "record/"
	referrerSpace = "referrer/"
)

// rowName identifies a row. A table's name holds no slash.
type rowName struct{ table, id string }

func (n rowName) storeKey() string { return recordSpace + n.table + "/" + n.id }

// referrers starts the store keys that say which rows reference n. The id is
// quoted so that no row's prefix starts another's.
func (n rowName) referrers() string {
	return referrerSpace + n.table + "/" + strconv.Quote(n.id) + "/"
}

// referrerKey exists while n references target.
func (n rowName) referrerKey(target rowName) string { return target.referrers() + n.table + "/" + n.id }

// asID is the text by which a row is found. A number is written out in full,
// so 1, 1.0, 1e0 and "1" name one row, whichever way a caller's language prints it.
func (a argument) asID() (string, error) {
	if !a.IsString() && !a.IsNumber() || a.Text() == "" {
		return "", a.refuse(hints.InvalidValue, "The value of %s is not an id. Give a number or a string that is not empty.", shown(a.name))
	}
	text, err := a.asName()
	if err != nil || a.IsString() {
		return text, err
	}
	if _, exponent, found := strings.Cut(strings.ToLower(text), "e"); found {
		if n, err := strconv.Atoi(exponent); err != nil || n > maxNameBytes || n < -maxNameBytes {
			return "", a.tooLong()
		}
	}
	number, _ := new(big.Rat).SetString(text) // every JSON number parses
	decimals, _ := number.FloatPrec()
	text = number.FloatString(decimals)
	if len(text) > maxNameBytes {
		return "", a.tooLong()
	}
	return text, nil
}

// row is a record as it is stored.
type row struct {
	// fields is an object that starts with the id.
	fields *jsonval.Value
	// references maps a field to the table whose id it holds.
	references *jsonval.Value
}

func decodeRow(stored []byte) row {
	pair := jsonval.Parse(stored)
	return row{fields: pair.Get("0"), references: pair.Get("1")}
}

func (r row) encode() []byte { return []byte("[" + r.fields.Raw() + "," + r.references.Raw() + "]") }

// link is a field of one row and the row that it names.
type link struct {
	field  argument
	target rowName
}

func (r row) links() ([]link, error) {
	var links []link
	for _, reference := range r.references.Members() {
		field, table := argument{reference.Name, r.fields.Get(reference.Name)}, reference.Text()
		if field.IsNull() {
			return nil, field.refuse(hints.NotNullViolation, "Reference field %s is null or missing. Set it to the id of a row in %s.", shown(field.name), shown(table))
		}
		id, err := field.asID()
		if err != nil {
			return nil, err
		}
		links = append(links, link{field, rowName{table, id}})
	}
	return links, nil
}

// overlay is base's members, with those of top replacing them or coming after them.
func overlay(base, top *jsonval.Value) []jsonval.Member {
	members := slices.Clone(base.Members())
	for i, member := range members {
		if value := top.Get(member.Name); value != nil {
			members[i].Value = value
		}
	}
	for _, member := range top.Members() {
		if base.Get(member.Name) == nil {
			members = append(members, member)
		}
	}
	return members
}

func object(members []jsonval.Member) *jsonval.Value {
	pairs := make([]string, 0, 2*len(members))
	for _, member := range members {
		pairs = append(pairs, member.Name, member.Raw())
	}
	return jsonval.Parse(jsonval.Object(pairs...))
}
