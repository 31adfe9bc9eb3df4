package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"go.temporal.io/server/common/log/tag"
)

// serverLogger writes Temporal's log to slog, one level down: the server
// retries what it calls errors, and warns of what is normal here.
type serverLogger struct {
	to *slog.Logger
	// stopping turns errors into detail, since a stop cuts off calls in progress.
	stopping atomic.Bool
}

func (l *serverLogger) Debug(string, ...tag.Tag)           {}
func (l *serverLogger) Info(msg string, tags ...tag.Tag)   { l.log(slog.LevelDebug, msg, tags) }
func (l *serverLogger) Warn(msg string, tags ...tag.Tag)   { l.log(slog.LevelDebug, msg, tags) }
func (l *serverLogger) DPanic(msg string, tags ...tag.Tag) { l.Error(msg, tags...) }
func (l *serverLogger) Fatal(msg string, tags ...tag.Tag)  { l.Panic(msg, tags...) }

func (l *serverLogger) Error(msg string, tags ...tag.Tag) {
	level := slog.LevelWarn
	// The newer matcher leaves a flag for a table of tasks that we never fill.
	if l.stopping.Load() || strings.Contains(msg, "otherHasTasks") || slices.ContainsFunc(tags, isRoutine) {
		level = slog.LevelDebug
	}
	l.log(level, msg, tags)
}

// isRoutine spots a call that its caller gave up, as a worker that stops does,
// and a queue that is read in the moment before its shard is ready.
func isRoutine(t tag.Tag) bool {
	text := fmt.Sprint(t.Value())
	return t.Key() == "error" && (strings.HasSuffix(text, context.Canceled.Error()) || text == "shard status unknown")
}

// Panic must not return: its callers go on as if the process had ended.
func (l *serverLogger) Panic(msg string, tags ...tag.Tag) {
	l.log(slog.LevelError, msg, tags)
	panic("temporal: " + msg)
}

func (l *serverLogger) log(level slog.Level, msg string, tags []tag.Tag) {
	ctx := context.Background()
	if !l.to.Enabled(ctx, level) {
		return
	}
	attrs := make([]slog.Attr, len(tags))
	for i, t := range tags {
		attrs[i] = slog.Any(t.Key(), t.Value())
	}
	l.to.LogAttrs(ctx, level, "temporal: "+msg, attrs...)
}
