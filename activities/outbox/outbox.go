// Package outbox appends delivered effects to a file of JSON lines, exactly once each.
// It is a part of the node, and is not meant for other programs.
package outbox

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// linePrefix starts every line that the outbox writes.
const linePrefix = `{"transaction_id":`

// Line is one effect.
func Line(transaction string, step uint32, channel, payload, idempotencyKey string) []byte {
	return append(jsonval.Object(
		"transaction_id", jsonval.Quote(transaction),
		"step_id", strconv.FormatUint(uint64(step), 10),
		"channel", jsonval.Quote(channel),
		"payload", payload,
		"idempotency_key", jsonval.Quote(idempotencyKey),
	), '\n')
}

// File is an outbox. It is opened for each append, so a reader may move it away.
type File struct {
	Path string
	// Sync makes appended lines survive power loss.
	Sync bool

	mu sync.Mutex
}

// Append writes lines. Before it does, it passes the file's size to intend,
// which must store it. If an earlier Append of these lines may have run, since
// is what that one stored, and lines found from there on are not written again.
func (f *File) Append(lines [][]byte, since *int64, intend func(size int64) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(f.Path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()

	size, err := endOnWholeLine(file)
	if err != nil {
		return err
	}
	if since == nil {
		err = intend(size)
	} else {
		lines, err = withoutWritten(lines, io.NewSectionReader(file, *since, max(size-*since, 0)))
	}
	if err != nil {
		return err
	}
	if _, err := file.WriteAt(bytes.Join(lines, nil), size); err != nil || !f.Sync {
		return err
	}
	if size == 0 {
		syncFolder(filepath.Dir(f.Path))
	}
	return file.Sync()
}

// syncFolder keeps a new file's name. Not every system can sync a folder.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// endOnWholeLine cuts off a line that a crash tore, ends any other last line, and returns the size.
func endOnWholeLine(file *os.File) (int64, error) {
	size, err := file.Seek(0, io.SeekEnd)
	var tail []byte
	for span := int64(1); err == nil && int64(len(tail)) < size && !bytes.Contains(tail, []byte{'\n'}); span *= 16 {
		tail = make([]byte, min(span, size))
		_, err = file.ReadAt(tail, size-int64(len(tail)))
	}
	last := tail[bytes.LastIndexByte(tail, '\n')+1:]
	if err != nil || len(last) == 0 {
		return size, err
	}
	ours := bytes.HasPrefix(last, []byte(linePrefix)) || bytes.HasPrefix([]byte(linePrefix), last)
	if ours && !json.Valid(last) {
		size -= int64(len(last))
		return size, file.Truncate(size)
	}
	_, err = file.WriteAt([]byte{'\n'}, size)
	return size + 1, err
}

func withoutWritten(lines [][]byte, written io.Reader) ([][]byte, error) {
	missing := map[string]bool{}
	for _, line := range lines {
		missing[string(line)] = true
	}
	for reader := bufio.NewReader(written); ; {
		line, err := reader.ReadBytes('\n')
		delete(missing, string(line))
		if errors.Is(err, io.EOF) {
			return slices.DeleteFunc(slices.Clone(lines), func(line []byte) bool { return !missing[string(line)] }), nil
		} else if err != nil {
			return nil, err
		}
	}
}
