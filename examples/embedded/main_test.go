package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func Example() {
	main()
	// Output:
	//   airline: booking 1 is a seat on LH400
	//   airline: booking 1 is cancelled
	// Rolled back: the traveller has other plans.
	//   airline: booking 2 is a seat on LH400
	// Committed.
}

func TestTheManualQuotesThisProgram(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return strings.ReplaceAll(string(text), "\r", "")
	}
	snippet := regexp.MustCompile("(?s)## Go tools.*?```go\n(.*?)```").FindStringSubmatch(read("../../docs/tools.md"))
	require.NotNil(t, snippet)
	require.Contains(t, read("main.go"), snippet[1])
}
