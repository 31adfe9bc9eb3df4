package jsonval

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFieldsNameIsVisitedOnce(t *testing.T) {
	var fields []string
	for node := range Parse(`{"a":[1,{"b":2}]}`).Walk() {
		fields = append(fields, node.Field())
	}
	assert.Equal(t, []string{"", "a", "", "", "b"}, fields)
}
