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
