package tools_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/errfacts"
)

func TestDataThatFailsItsSchemaMayBeAnAnswer(t *testing.T) {
	const text = "1 validation error for Order"
	for name, want := range map[string]string{
		"pydantic_core.ValidationError": "unknown",
		"pydantic.ValidationError":      "unknown",
		"marshmallow.ValidationError":   "unknown",
		"ZodError":                      "unknown",
		"$ZodError":                     "unknown",
		"ValiError":                     "unknown",
		"django.ValidationError":        "refused",
		"ValidationError":               "refused",
	} {
		facts := &errfacts.Facts{Types: []string{name}, Message: text}
		assert.Equal(t, want, taken(tools.Failed("", text, facts)), name)
		assert.Equal(t, "refused", taken(tools.Failed(tools.Refused, text, facts)), name)
		facts.HeldStatus = 422
		assert.Equal(t, "refused", taken(tools.Failed("", text, facts)), name)
	}
}

// These are as Node.js 26, undici 8 and axios 1 throw them.
func TestNodeErrorsThatComeAfterTheRequest(t *testing.T) {
	for code, want := range map[string]string{
		"ERR_HTTP2_SESSION_ERROR":   late,
		"UND_ERR_INFO":              late,
		"HPE_INVALID_CONSTANT":      late,
		"HPE_INVALID_CHUNK_SIZE":    late,
		"HPE_HEADER_OVERFLOW":       late,
		"UND_ERR_HEADERS_OVERFLOW":  "unknown",
		"ERR_FR_TOO_MANY_REDIRECTS": "unknown",
		"UND_ERR_INVALID_ARG":       "refused",
	} {
		facts := &errfacts.Facts{Types: []string{"Error"}, Codes: []string{code}}
		assert.Equal(t, want, taken(tools.Failed("", "could not order", facts)), code)
	}
}

func TestAnUnreadableAnswerThatHasOnlyWords(t *testing.T) {
	for text, want := range map[string]string{
		"RequestError: The HTTP/2 stream has been early terminated": late,
		"jsontext: read error: invalid byte in chunk length":        late,
		"gzip: invalid header":                                               "unknown",
		`Post "/orders": stopped after 10 redirects`:                         "unknown",
		"TypeError: fetch failed\nCaused by: Error: redirect count exceeded": "unknown",
		"a site may have 10 redirects":                                       "refused",
	} {
		assert.Equal(t, want, taken(tools.Reported(text)), text)
	}
}
