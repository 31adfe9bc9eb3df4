package mcptool

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVeryManyEchoesAreNotToldFromTheError(t *testing.T) {
	var titles []string
	for i := range 40_000 {
		titles = append(titles, fmt.Sprintf(`"HTTP 503 no. %d"`, i))
	}
	list := "[" + strings.Join(titles, ",") + "]"
	_, complete := try{arguments: []byte(list)}.echoesIn("cannot save " + list)
	assert.False(t, complete)

	found, complete := try{arguments: []byte(list)}.echoesIn("cannot save HTTP 503 no. 7")
	assert.True(t, complete)
	assert.Equal(t, echoes{"HTTP 503 no. 7"}, found)
}
