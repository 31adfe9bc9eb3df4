package store

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// badgerLog passes on Badger's errors, and drops its chatter.
type badgerLog struct {
	*slog.Logger
	// fault is why the store takes no more work. Badger only logs that its value log did not sync, and reports success.
	fault atomic.Pointer[error]
}

func (l *badgerLog) Errorf(format string, args ...any) {
	message := strings.TrimSpace(fmt.Sprintf(format, args...))
	if strings.HasPrefix(format, "Error while curlf sync") {
		l.fail(fmt.Errorf("the disk has failed to sync, so restart the node: %s", message))
	}
	l.Error("badger: " + message)
}

func (l *badgerLog) Warningf(format string, args ...any) {
	l.Debug("badger: " + fmt.Sprintf(format, args...))
}

func (*badgerLog) Infof(string, ...any)  {}
func (*badgerLog) Debugf(string, ...any) {}

func (l *badgerLog) fail(err error) { l.fault.CompareAndSwap(nil, &err) }

// failure is nil unless a write may have been lost. The system may have dropped
// the pages since, so no later sync makes up for it.
func (l *badgerLog) failure() error {
	if failure := l.fault.Load(); failure != nil {
		return *failure
	}
	return nil
}
