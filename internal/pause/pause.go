// Package pause sleeps until a context ends.
package pause

import (
	"context"
	"time"
)

// For waits for a time, and reports false if ctx ended first.
func For(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
