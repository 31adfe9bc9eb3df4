package hints

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

var (
	alarming = lazy.Regexp(`(?i)error|exception|fatal|panic|fail|denied|refused|cannot|invalid`)
	// preamble is what a runtime or a logger puts before the words of an error.
	preamble = lazy.Regexp(`^\s*(?:\[?\d{4}[/-]\d\d[/-]\d\d[ T][\d:.,]+Z?\]? |Exception in thread "[^"]*" |(?:Error|error|ERROR): +|` +
		`MCP error -\d+: |Input validation error: |called .Result::unwrap\(\). on an .Err. value: |details = )*`)
	typeName = lazy.Regexp(`^(?:(?:\w+\.)+([A-Z]\w*)|(\w+(?:Error|Exception)))(?: \[\w+\])?: +(?:ERROR: )?`)
	// clutter differs between two runs of one failure, which would make two constraints of it, or says nothing.
	clutter = lazy.Regexp(`\(conn=\d+\) |[\d.]+:\d+->| at 0x[0-9a-f]+| ?\[type=\w+, input_value=.*| \(Background on this.*|rpc error: code = \w+ desc = |` +
		`Max retries exceeded with url: \S+ |✖ |<ref \*\d> |Failing row contains .*`)
	// wrapped is a message in quotes, or in the tuple of a Python driver.
	wrapped = lazy.Regexp(`^(?:"([^"]*)"|\(\d+, ["'](.*)["']\))$`)
)

// detail is the error's most telling words.
func (f facts) detail(signature sighting, category Category) string {
	line := f.tellingLine(signature, category)
	line = clutter().ReplaceAllString(line[len(preamble().FindString(line)):], "")
	if name := typeName().FindStringSubmatch(line); name != nil {
		// Where the category or the message says little, the type's name may say more.
		line = line[len(name[0]):]
		if category == Unknown || !strings.Contains(line, " ") {
			line = name[1] + name[2] + ": " + line
		}
	}
	line = wrapped().ReplaceAllString(line, "$1$2")
	isWord := func(code string) bool {
		return strings.Trim(code, "-0123456789") != ""
	}
	if at := slices.IndexFunc(f.codes, isWord); at >= 0 && !strings.Contains(line, " ") && !strings.Contains(line, f.codes[at]) {
		line = strings.TrimLeft(strings.TrimRight(line, ": ")+": "+f.codes[at], ": ")
	}
	if status := strconv.Itoa(f.status); f.status >= 300 && !strings.Contains(line, status) {
		line = strings.TrimRight(line, ".: ") + " (HTTP " + status + ")"
	}
	return line
}

func (f facts) tellingLine(signature sighting, category Category) string {
	lines := slices.Concat(f.messages, f.prose)
	if len(lines) == 0 {
		return ""
	}
	at := 0
	switch {
	case signature.category == category:
		at = slices.Index(lines, signature.line)
	case len(f.messages) > 0 || len(lines) == 1:
	default:
		at = slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "\tdetails = ") }) // gRPC in Python
		if at < 0 {
			at = slices.IndexFunc(lines, func(line string) bool { return firstOf(phrases, line, nil).category == category })
		}
		if at < 0 {
			at = slices.IndexFunc(lines, alarming().MatchString)
		}
	}
	at = max(at, 0)
	line := lines[at]
	// A heading, or pydantic's bare field name, goes on in the next line.
	if at+1 < len(lines) && (strings.HasSuffix(line, ":") || !strings.Contains(line, " ") && strings.HasPrefix(lines[at+1], " ")) {
		return strings.TrimSuffix(line, ":") + ": " + lines[at+1]
	}
	return line
}
