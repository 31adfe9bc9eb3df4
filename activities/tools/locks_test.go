package tools

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachSpellingOfAnArgumentTakesTheSameLock(t *testing.T) {
	tool := &Tool{Locks: []string{"Order:${args.id}"}}
	for id, want := range map[string]string{
		`42`: "42", `42.0`: "42", `4.2e1`: "42", `"42"`: "42", `" 42\n"`: "42", `"AB-1"`: "ab-1", `0.50`: "0.5",
		`9007199254740993`: "9007199254740993", `1e999`: "1e999",
	} {
		names, fault := tool.LocksOf([]byte(`{"id":` + id + `}`))
		require.Nil(t, fault)
		require.Equal(t, []string{"order:" + want}, names, id)
	}
}
