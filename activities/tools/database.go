package tools

import "context"

// Database is one that keeps the rows which each call has changed. Its undos are
// exact: they act once, stop a try that may yet land, and overwrite no later change.
type Database interface {
	Name() string
	// Rows yields a call's rows, after skipping some, until yield returns false. Or it says why it cannot.
	Rows(ctx context.Context, key string, skip int, yield func(RowChange) bool) (problem string)
	// CheckUndo tries, and rolls back, the undos of a transaction's calls, given oldest first. It names one that would fail.
	CheckUndo(ctx context.Context, transaction string, keys []string) (failing int, problem string)
}

// Rows is what a call has changed in a Database.
type Rows struct {
	Key   string
	Count int
	// Digest is set if the call was rolled back, to wait for a person. It names what the call would change.
	Digest string
}

// RowChange has the changed columns as JSON. A side is empty if the row is absent.
type RowChange struct{ Name, Before, After string }
