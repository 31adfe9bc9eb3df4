package builtin

import (
	"fmt"
	"strconv"
	"strings"
)

// Describe names a store key as a user knows it: key "a", or row "c-1" of customers.
func Describe(storeKey string) string {
	space, rest, _ := strings.Cut(storeKey, "/")
	table, id, _ := strings.Cut(rest, "/")
	switch space + "/" {
	case kvSpace:
		return fmt.Sprintf("key %q", rest)
	case recordSpace:
		return fmt.Sprintf("row %q of %s", id, table)
	}
	quoted, _ := strconv.QuotedPrefix(id)
	return fmt.Sprintf("the references to row %s of %s", quoted, table)
}

// IsIndex reports whether a store key is the tools' own bookkeeping, and not a user's data.
func IsIndex(storeKey string) bool { return strings.HasPrefix(storeKey, referrerSpace) }
