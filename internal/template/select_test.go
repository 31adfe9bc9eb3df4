package template

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

func TestAPathHasAtMost100Parts(t *testing.T) {
	deep := jsonval.Parse(strings.Repeat("[", 101) + "7" + strings.Repeat("]", 101))
	assert.Equal(t, "[7]", Select(deep, slices.Repeat([]string{"0"}, 100)).Raw())
	assert.Nil(t, Select(deep, slices.Repeat([]string{"0"}, 101)))
}
