//go:build external

package production

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoReleaseForASystemThatCannotSync(t *testing.T) {
	t.Parallel()
	said, err := exec.CommandContext(t.Context(), "../../scripts/release", "v0.0.0", "windows/amd64").CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(said), "no release for windows/amd64")
}
