package mcptool

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

var (
	// unfinishedLog is output without a line break, and the answer that then shares its line.
	// A log line that only quotes a message has a space or a colon before it.
	unfinishedLog = lazy.Regexp(`^[^{]*(?:[^{\s:=>"']|\.\.\. )(\{.*)`)
	answerStart   = lazy.Regexp(`^\{\s*"jsonrpc":\s*"2\.0",\s*"id":\s*(\d+),\s*"(?:result|error)"`)
)

// messages is a server's standard output without its log lines, at which the SDK would hang up.
type messages struct {
	lines *bufio.Scanner
	log   io.Writer
	ready bytes.Buffer
	// indented collects what may be a message that is spread over lines.
	indented []byte
}

func newMessages(stdout io.Reader, log io.Writer) io.Reader {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxMessageBytes)
	return &messages{lines: lines, log: log}
}

func (m *messages) Read(p []byte) (int, error) {
	for m.ready.Len() == 0 {
		if !m.lines.Scan() {
			if err := m.lines.Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
		if message := m.messageIn(m.lines.Bytes()); message != nil {
			m.ready.Write(message)
			m.ready.WriteByte('\n')
		} else {
			fmt.Fprintf(m.log, "%s\n", m.lines.Bytes())
		}
	}
	return m.ready.Read(p)
}

func (m *messages) messageIn(line []byte) []byte {
	if trimmed := bytes.TrimSpace(line); decode(trimmed) != nil {
		return trimmed
	}
	if id := answerStart().FindSubmatch(line); id != nil {
		// Its call would otherwise wait until it times out.
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id[1], jsonrpc.CodeInternalError, undecodable)
	}
	if found := unfinishedLog().FindSubmatch(line); found != nil {
		rest := bytes.TrimSpace(found[1])
		if _, ok := decode(rest).(*jsonrpc.Response); ok {
			return rest
		}
	}
	if string(line) == "{" || len(m.indented) > maxMessageBytes {
		m.indented = nil
	}
	if string(line) == "{" || m.indented != nil {
		m.indented = append(m.indented, line...)
	}
	if whole := m.indented; string(line) == "}" {
		m.indented = nil
		if decode(whole) != nil {
			return whole
		}
	}
	return nil
}

// decode returns nil for anything but a JSON-RPC message.
func decode(text []byte) jsonrpc.Message {
	if !jsonval.Valid(text) {
		return nil
	}
	message, err := jsonrpc.DecodeMessage(text)
	if err != nil {
		return nil
	}
	return message
}
