package spelling

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAShortWordThatIsAsNearDoesNotHideTheOneMeant(t *testing.T) {
	known := []string{"do", "undo"}
	require.Equal(t, `did you mean "undo"?`, Suggest("UDNO", known))
	require.Equal(t, "the choices are do, undo", Suggest("revert", known))
}
