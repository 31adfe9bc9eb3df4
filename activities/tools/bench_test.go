package tools

import (
	"strings"
	"testing"
)

func BenchmarkCheck(b *testing.B) {
	const order = `{"properties":{"lines":{"items":{"$ref":"#/$defs/line"}}},"$defs":{"line":{"required":["sku"],
		"properties":{"sku":{"type":"string","pattern":"^[a-z]+$"},"count":{"type":"integer","minimum":1}}}}}`
	for name, c := range map[string]struct{ schema, args string }{
		"flat":  {`{"type":"object","required":["key"],"properties":{"key":{"type":"string"},"value":{}},"additionalProperties":false}`, `{"key":"a","value":1}`},
		"order": {order, `{"lines":[` + strings.Repeat(`{"sku":"abc","count":2},`, 20) + `{"sku":"z"}]}`},
	} {
		schema, args := MustSchema(c.schema), []byte(c.args)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if hint := schema.Check(args); hint != nil {
					b.Fatal(hint)
				}
			}
		})
	}
}
