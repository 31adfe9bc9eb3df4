package tools

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnOutlineChangesNoVerdict(t *testing.T) {
	parts := []string{
		`true`, `false`, `{}`, `{"type":"string"}`, `{"type":["integer","null"],"description":"d"}`, `{"type":"object"}`, `{"type":"array"}`,
		`{"minLength":2}`, `{"const":true}`, `{"enum":[[1],{"b":"xy"}]}`, `{"items":{"type":"string"}}`, `{"minProperties":1}`,
		`{"required":["b"]}`, `{"additionalProperties":false}`, `{"properties":{"b":{"pattern":"^x"}}}`, `{"$ref":"#/$defs/long"}`,
		`{"properties":{"b":{}},"patternProperties":{"b":{"minLength":2}}}`,
	}
	values := []string{`null`, `true`, `false`, `1`, `1.5`, `""`, `"\u0078"`, `"xy"`, `[]`, `[1]`, `["x"]`, `{}`, `{"b":"xy"}`, `{"b":"y"}`, `{"c":[]}`}
	refused := 0
	for _, part := range parts {
		for _, place := range []string{`"properties":{"a":` + part + `}`, `"additionalProperties":` + part} {
			schema := MustSchema(`{"$defs":{"long":{"minLength":2}},` + place + `}`)
			require.NotNil(t, schema.outline)
			whole := &Schema{compiled: schema.compiled}
			for _, value := range values {
				args := []byte(`{"a": ` + value + `}`)
				want := whole.Check(args)
				require.Equal(t, want, schema.Check(args), "%s on %s", place, args)
				if want != nil {
					refused++
				}
			}
		}
	}
	require.Greater(t, refused, 100)
}
