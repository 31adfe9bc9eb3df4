package tools

import (
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// eachItem stands in for "items". It stops at the first fault, where the library would keep one for each item.
type eachItem struct {
	schema *jsonschema.Schema
	from   int
}

// Validate implements jsonschema.SchemaExt.
func (e eachItem) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	for i := e.from; i < len(items); i++ {
		if fault := ctx.Validate(e.schema, items[i], []string{strconv.Itoa(i)}); fault != nil {
			ctx.AddErr(fault)
			return
		}
	}
}

// uniqueItems stands in for the library's, whose hash ignores signs and where
// lists end, so that it can take the square of a list's length.
type uniqueItems struct{ allowance *allowance }

// Validate implements jsonschema.SchemaExt.
func (u uniqueItems) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	seen := make(map[string]int, len(items))
	var key []byte
	for i, item := range items {
		key = u.appendKey(key[:0], item)
		if first, repeated := seen[string(key)]; repeated {
			ctx.AddError(&kind.UniqueItems{Duplicates: [2]int{first, i}})
			return
		}
		seen[string(key)] = i
	}
}

// appendKey writes the same for two values only if JSON Schema calls them equal.
func (u uniqueItems) appendKey(key []byte, value any) []byte {
	u.allowance.step()
	switch value := value.(type) {
	case map[string]any:
		key = append(key, '{')
		for _, name := range slices.Sorted(maps.Keys(value)) {
			key = u.appendKey(u.appendKey(key, name), value[name])
		}
	case []any:
		key = append(key, '[')
		for _, item := range value {
			key = u.appendKey(key, item)
		}
	case string:
		key = append(strconv.AppendInt(append(key, 's'), int64(len(value)), 10), ':')
		key = append(key, value...)
	case json.Number:
		number, _ := new(big.Rat).SetString(string(value)) // it is not outsize
		key, _ = number.AppendText(append(key, '#'))
	case bool:
		key = strconv.AppendBool(key, value)
	default:
		key = append(key, "null"...)
	}
	return append(key, ';')
}
