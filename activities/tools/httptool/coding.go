package httptool

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools"
)

// coding is the Content-Encoding that the body still has, or "".
func coding(response *http.Response) string {
	name := strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ","))
	if name == "identity" {
		return ""
	}
	return name
}

// keepsCoding reports whether the tool sends the Content-Encoding back, and so needs the bytes as they came.
func (n *Needs) keepsCoding() bool {
	return n != nil && slices.Contains(n.Headers, "content-encoding")
}

// wantsUncoded reports whether compression on the way would do harm: a compressed answer
// has another ETag, which fails If-Match, and net/http drops the header of what it unpacks.
func (n *Needs) wantsUncoded() bool {
	return n != nil && slices.Contains(n.Headers, "etag") || n.keepsCoding()
}

// readBody unpacks gzip, which net/http does only if it has asked for that itself.
func (r Request) readBody(response *http.Response) ([]byte, error) {
	body := io.Reader(response.Body)
	if name := coding(response); (name == "gzip" || name == "x-gzip") && !r.Needs.keepsCoding() {
		response.Header.Del("Content-Encoding")
		unpacked, err := gzip.NewReader(body)
		if errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		body = unpacked
	}
	return io.ReadAll(io.LimitReader(body, tools.MaxResultBytes+1))
}
