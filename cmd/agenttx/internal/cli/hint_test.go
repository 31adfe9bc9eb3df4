package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnErrorIsReadAsItWasSaved(t *testing.T) {
	for saved, want := range map[string]string{"\xff\xfen\x00o\x00\r\x00\n\x00": "no", "\ufeffno\r\n": "no", "n\xe9": "n\xe9"} {
		text, err := readError(strings.NewReader(saved))
		require.NoError(t, err)
		require.Equal(t, want, text)
	}
}
