package client_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
)

const lookalike = "${steps.1.value}"

type (
	object = map[string]any
	item   struct {
		Key   string `json:"key"`
		Value any    `json:"value"`
	}
)

func put(t *testing.T, tx *client.Tx, value any, opts ...client.StepOption) any {
	t.Helper()
	result, err := tx.Step(t.Context(), "kv.put", item{tx.ID(), value}, opts...)
	require.NoError(t, err)
	var got item
	require.NoError(t, result.Decode(&got))
	return got.Value
}

func TestTextStaysText(t *testing.T) {
	tx := begin(t)
	put(t, tx, "12")
	assert.Equal(t, lookalike, put(t, tx, lookalike))
	assert.Equal(t, "12", put(t, tx, lookalike, client.TextReferences()))
	assert.Equal(t, "12 $12", put(t, tx, lookalike+" $"+client.Ref(1, "value"), client.TextReferences()))

	called, err := tx.Call(t.Context(), "", "kv.put", item{"k", lookalike})
	require.NoError(t, err)
	assert.JSONEq(t, `{"key": "k", "value": "${steps.1.value}"}`, called.OutputJson)

	results, err := tx.Batch(t.Context(),
		client.BatchStep{Tool: "kv.put", Args: item{"k", lookalike}},
		client.BatchStep{Tool: "kv.put", Args: item{"k", lookalike}, TextReferences: true},
		client.BatchStep{Tool: "kv.put", Args: fmt.Sprintf(`{"key": "k", "value": "\u0024{steps.1.key} %s"}`, client.Ref(1, "value"))},
	)
	require.NoError(t, err)
	for i, want := range []string{lookalike, "12", "${steps.1.key} 12"} {
		assert.JSONEq(t, fmt.Sprintf(`{"key": "k", "value": %q}`, want), results[i].OutputJson)
	}
}

func TestReferencesMixWithAnyText(t *testing.T) {
	tx, flag := begin(t), client.Ref(1, "value", "flags", 0)
	pieces := []string{"$", "{steps.1.key}", "{steps.1", "{steps.x}", `\":é`, flag}
	var texts, want []any
	for i := range 6 * 6 * 6 {
		text := pieces[i/36] + pieces[i/6%6] + pieces[i%6]
		texts, want = append(texts, text), append(want, strings.ReplaceAll(text, flag, "true"))
	}
	put(t, tx, object{"flags": []bool{true}})
	assert.Equal(t, object{lookalike: true, "texts": want}, put(t, tx, object{lookalike: flag, "texts": texts}))

	_, err := tx.Step(t.Context(), "kv.put", `{"key": "\x`+flag+`"}`)
	assert.Equal(t, "malformed_json", requireFailure(t, err).Category)
}

func TestSagaCallsTakeReferences(t *testing.T) {
	var values []any
	err := client.New(address).Run(t.Context(), newID(), func(tx *client.Saga) error {
		put := func(name, value string, opts ...client.StepOption) {
			got, _ := client.Call[item](tx, name, "kv.put", item{tx.ID(), value}, opts...)
			values = append(values, got.Value)
		}
		put("a", "12")
		put("b", lookalike)
		put("c", client.Ref(1, "value"))
		put("d", lookalike, client.TextReferences())
		put("e", "13", client.Replaces(1))
		return nil
	})
	assert.ErrorContains(t, err, "a saga never goes back")
	assert.Equal(t, []any{"12", lookalike, "12", "12", nil}, values)
}

func TestMistakenReferencesAreExplained(t *testing.T) {
	tx := begin(t)
	for want, value := range map[string]any{
		`"a.b" has a dot or a brace`: client.Ref(1, "a.b"),
		`"}" has a dot or a brace`:   "in " + client.Ref(1, "a", "}"),
		"from 1":                     client.Ref(0),
		"field's name":               object{client.Ref(1): 1},
	} {
		_, err := tx.Step(t.Context(), "kv.put", item{"k", value})
		assert.ErrorContains(t, err, want)
	}
}
