package httptool

import (
	"bytes"
	"fmt"
	"mime"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
)

func mediaType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(name))
}

func isJSON(contentType string) bool {
	name := mediaType(contentType)
	return strings.HasSuffix(name, "/json") || strings.HasSuffix(name, "+json")
}

func charsetOf(contentType string) string {
	_, parameters, _ := mime.ParseMediaType(contentType)
	return parameters["charset"]
}

func withCharset(contentType, charset string) string {
	name, parameters, err := mime.ParseMediaType(contentType)
	if err != nil {
		return contentType
	}
	parameters["charset"] = charset
	return mime.FormatMediaType(name, parameters)
}

// converter returns nil for UTF-8 and for a name that is not known.
func converter(charset string) encoding.Encoding {
	if charset == "" || strings.EqualFold(charset, "utf-8") {
		return nil
	}
	// Browsers' names are only second, since they take ISO-8859-1 for windows-1252.
	found, _ := ianaindex.IANA.Encoding(charset)
	if found == nil {
		found, _ = htmlindex.Get(charset)
	}
	return found
}

// decode turns a body into UTF-8. One that is not what it is said to be stays as it came.
func decode(body []byte, charset string) []byte {
	from := converter(charset)
	if from == nil || bytes.HasPrefix(body, []byte("\uFEFF")) {
		return body
	}
	text, err := from.NewDecoder().Bytes(body)
	if err != nil || bytes.Contains(text, []byte("\uFFFD")) {
		return body
	}
	return text
}

func encode(text, charset string) ([]byte, error) {
	to := converter(charset)
	if to == nil {
		return []byte(text), nil
	}
	body, err := to.NewEncoder().Bytes([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("the body has a character that its charset, %s, does not have", charset)
	}
	return body, nil
}
