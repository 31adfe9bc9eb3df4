// Package textfile turns the bytes of a file that a person saved into UTF-8.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var errNotText = errors.New("the text is not UTF-8: save the file as UTF-8")

// Read returns the text of the file at path. See [Decode].
func Read(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, err := Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// Decode returns raw as UTF-8 without a byte-order mark. It takes UTF-8, and
// UTF-16 that starts with a mark. Any other encoding is refused, since a guess
// could change a value unnoticed.
func Decode(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errNotText
	}
	return text, nil
}
