package hints

import (
	"html"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/lazy"
)

const (
	// windowBytes is how much of each end of a long error is read. Programs
	// put the cause first or last, and frames and data in between.
	windowBytes = 32 << 10
	maxCauses   = 6
)

var (
	colour = lazy.Regexp(`\x1b\[[0-9;?]*[A-Za-z]`)
	// noise is a line that only says where the program was, or repeats what it was sent.
	noise = lazy.Regexp(`^(?:\s+at [^\[]|\s+from \S+:\d+|\s*\.\.\. \d+ |#\d+ \S|Node\.js v|Require stack:|Emitted 'error'|` +
		`\(Use .node |\(node:\d+\) |note: run with|thread '.*panicked at \S+:$|\[signal |exit status \d+$|[Uu]sage: |` +
		`\[(?:SQL|parameters): |\(Background on this|Query is: |java thread: |LINE \d+: |(?:CONTEXT|QUERY|STATEMENT|LOCATION): |` +
		`(?:DETAIL|\s*Detail):\s+Failing row|\s*For (?:further|more) information|\s*debug_error_string|[>*] |-+$|` +
		`(?:< )?(?i:server|date|content-\w+|connection|keep-alive|cache-control|vary|etag|set-cookie|x-[\w-]+|transfer-encoding): \S+(?:$|[ ,;] ?[\d\w/=-]+(?:$|[ ./=]\d)))`)
	pointer     = lazy.Regexp(`^\s*[~^]+(?:--- error here)?\s*$`)
	position    = lazy.Regexp(`^\S+:\d+$`)
	goFrame     = lazy.Regexp(`^\t\S+\.(?:go|s):\d+`)
	framesBegin = lazy.Regexp(`^(?:goroutine \d+ .*\]:|[Ss]tack backtrace:)`)
	groupMargin = lazy.Regexp(`^\s+[|+] `)
	innerCause  = lazy.Regexp(`^\s*(?:Caused by:|\[?cause\]?: |---> |(?:\+-)?\+-+ 1 -+)\s*`)
	markup      = lazy.Regexp(`(?i)<(?:!doctype html[^"]*>|html[ >]|\?xml |error>|errorresponse)`)
	tags        = lazy.Regexp(`(?is)<style.*?</style>|<script.*?</script>|<[a-z/!?][^<>]*>`)
)

func window(text string) string {
	if len(text) > 2*windowBytes {
		text = text[:windowBytes] + "\n" + text[len(text)-windowBytes:]
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// plain removes what a terminal or an editor added to text.
func plain(text string) string {
	if strings.Contains(text, "\x1b[") {
		text = colour().ReplaceAllString(text, "")
	}
	return strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n")
}

// causes splits an error into the errors chained in it, without their frames.
// The one most likely to explain the failure comes first.
func causes(text string) []string {
	chain, current := [][]string{nil}, 0
	begin := func(at int) { chain, current = slices.Insert(chain, at, nil), at }
	for _, line := range withoutFrames(text) {
		switch {
		case strings.HasPrefix(line, "The above exception was the direct cause"):
			begin(current + 1)
		case strings.HasPrefix(line, "During handling of the above exception"):
			// The earlier exception was dealt with, so the new one says more.
			begin(0)
		case innerCause().MatchString(line):
			begin(0)
			chain[0] = []string{innerCause().ReplaceAllString(line, "")}
		default:
			chain[current] = append(chain[current], line)
		}
	}
	var texts []string
	for _, lines := range chain {
		if text := strings.TrimSpace(strings.Join(lines, "\n")); text != "" && len(texts) < maxCauses {
			texts = append(texts, text)
		}
	}
	return texts
}

// withoutFrames drops frames and source lines, whose words say nothing of the failure.
func withoutFrames(text string) []string {
	lines := strings.Split(text, "\n")
	grouped := strings.Contains(text, "Exception Group Traceback")
	sourceIndent := 0 // lines indented this far are the source of a Python frame
	for i, line := range lines {
		if grouped {
			line = groupMargin().ReplaceAllString(line, "")
		}
		body := strings.TrimLeft(line, " \t")
		indent := len(line) - len(body)
		if indent < sourceIndent {
			sourceIndent = 0
		}
		lines[i] = ""
		switch {
		case sourceIndent > 0, strings.HasSuffix(strings.TrimSpace(body), "Traceback (most recent call last):"):
		case strings.HasPrefix(body, `File "`) && strings.Contains(body, `", line `):
			sourceIndent = indent + 1
		case framesBegin().MatchString(line):
			return lines[:i]
		case i > 0 && (pointer().MatchString(line) || goFrame().MatchString(line)):
			lines[i-1] = ""
			if i > 1 && position().MatchString(lines[i-2]) {
				lines[i-2] = ""
			}
		case !noise().MatchString(line):
			lines[i] = line
		case strings.HasSuffix(line, " {"): // Node prints an error's fields after its last frame
			lines[i] = "{"
		}
	}
	return lines
}

// withoutMarkup leaves the words of an HTML or XML body, a line for each element.
func withoutMarkup(text string) string {
	start := markup().FindStringIndex(text)
	if start == nil {
		return text
	}
	return text[:start[0]] + html.UnescapeString(tags().ReplaceAllString(text[start[0]:], "\n"))
}
