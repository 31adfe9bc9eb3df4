package config

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryReleasedSystemSyncs(t *testing.T) {
	script, err := os.ReadFile("../scripts/release")
	require.NoError(t, err)
	platforms := regexp.MustCompile(`(\w+)/(?:amd|arm)64`).FindAllStringSubmatch(string(script), -1)
	require.NotEmpty(t, platforms)
	for _, platform := range platforms {
		assert.NoError(t, Default().checkSyncOn(platform[1]), platform[0])
	}
}

func TestWindowsRefusesSyncWrites(t *testing.T) {
	s := Default()
	assert.ErrorContains(t, s.checkSyncOn("windows"), "--sync-writes=false")
	s.SyncWrites = false
	assert.NoError(t, s.checkSyncOn("windows"))
}
