// Package rows holds what is the same for every kind of database: rows, their
// net changes, and the way back. A package for each engine implements Engine.
package rows

import (
	"encoding/base64"
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Value is a Kind and then the exact text or bytes. The empty one is NULL.
type Value string

// Kind says how to show a value. Kinds are stored, so their letters never change.
type Kind byte

// The kinds.
const (
	Text   Kind = 't'
	Number Kind = 'n'
	// Bool is "t" or "f".
	Bool  Kind = 'o'
	JSON  Kind = 'j'
	Bytes Kind = 'b'
)

// Of makes a value.
func (k Kind) Of(data string) Value { return Value(string(rune(k)) + data) }

// Kind is 0 for NULL.
func (v Value) Kind() Kind {
	if v == "" {
		return 0
	}
	return Kind(v[0])
}

// Data is the value without its kind.
func (v Value) Data() string { return string(v[min(1, len(v)):]) }

// JSON keeps every digit of a number, and gives bytes that are no text as {"base64": …}.
func (v Value) JSON() string {
	switch kind, data := v.Kind(), v.Data(); {
	case v == "":
		return "null"
	case kind == Bytes || !utf8.ValidString(data):
		return string(jsonval.Object("base64", jsonval.Quote(base64.StdEncoding.EncodeToString([]byte(data)))))
	case kind == Bool && data == "t":
		return "true"
	case kind == Bool:
		return "false"
	case kind != Text && jsonval.Valid(data):
		return data
	default:
		return jsonval.Quote(data)
	}
}

// Row is values, each after its length. The empty one stands for no row.
type Row string

// AppendValue adds a value to a row that is being built. A kind of 0 adds NULL.
func AppendValue[T ~string | ~[]byte](row []byte, kind Kind, data T) []byte {
	if kind == 0 {
		return append(row, 0)
	}
	return append(append(binary.AppendUvarint(row, uint64(len(data)+1)), byte(kind)), data...)
}

// Join makes a row.
func Join(values []Value) Row {
	row := make([]byte, 0, 128)
	for _, value := range values {
		row = AppendValue(row, value.Kind(), value.Data())
	}
	return Row(row)
}

// Values is nil for no row.
func (r Row) Values() []Value {
	if r == "" {
		return nil
	}
	return r.AppendTo(make([]Value, 0, 8))
}

// AppendTo is like Values, for a caller that reuses its slice.
func (r Row) AppendTo(values []Value) []Value {
	for len(r) > 0 {
		length, width := uint64(r[0]), 1
		if length >= 0x80 {
			length, width = binary.Uvarint([]byte(r[:min(len(r), binary.MaxVarintLen32)]))
		}
		end := width + int(length)
		values, r = append(values, Value(r[width:end])), r[end:]
	}
	return values
}

// Pick returns the elements at some places.
func Pick[T any](all []T, places []int) []T {
	picked := make([]T, len(places))
	for i, place := range places {
		picked[i] = all[place]
	}
	return picked
}

// Quote makes a name safe to put into a statement.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
