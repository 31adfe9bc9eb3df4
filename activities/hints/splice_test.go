package hints

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The scanners index into text by hand, so they get every arrangement of what they look for.
func TestScannersTakeAnyArrangement(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"password", "token", "key", "--", "-u", "Bearer", "Basic", "Cookie", "BEGIN", " PRIVATE KEY-----", "auth", "', args: [",
		"input_value", "value", "message", "errors", "code", "a", "b", "4242", "é", "\xff", "://", "@", "@tcp(", "?", "&", ":", "=", " ", ",",
		`"`, "'", "`", `\`, `\"`, `\u00`, "\x1b[", "\n", "{", "}", "[", "]", "(", ")", ")=(", ">", "</", "...", "^", "Caused by:",
	})
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			text := strings.Join(rapid.SliceOfN(piece, 0, 14).Draw(t, "pieces"), "")
			for _, cause := range causes(maskMarked(text)) {
				if found := readFacts(cause); len(found.prose) > maxLines {
					t.Fatalf("%q gave %d lines", text, len(found.prose))
				}
			}
		}
	})
}
