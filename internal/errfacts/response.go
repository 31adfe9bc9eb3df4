package errfacts

import (
	"io"
	"net/http"
	"strconv"
	"time"
)

const bodyPatience = time.Second

// failedResponse has the fields by which readLibrary knows a library's own error.
type failedResponse struct {
	Response *http.Response
	Body     []byte
}

func (e failedResponse) Error() string { return "HTTP " + strconv.Itoa(e.Response.StatusCode) }

// OfResponse closes a response that a function has returned, and gives the error that its status means, if any.
func OfResponse(response *http.Response) error {
	body := response.Body
	if body == nil {
		body = http.NoBody
	}
	defer body.Close()
	// 303 says that a write has succeeded.
	if response.StatusCode < 300 || response.StatusCode == http.StatusSeeOther {
		return nil
	}
	defer time.AfterFunc(bodyPatience, func() { _ = body.Close() }).Stop()
	said, _ := io.ReadAll(io.LimitReader(body, maxTextBytes)) // the status stands without the rest
	return failedResponse{response, said}
}
