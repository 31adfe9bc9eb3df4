package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAllowUserFromEachSource(t *testing.T) {
	file := func(name, text string) []string { return []string{"--config", save(t, name, text)} }
	check := func(args []string) {
		s, err := load(t, AddFlags, args...)
		require.NoError(t, err, args)
		ids, err := s.AllowedUserIDs()
		require.NoError(t, err, args)
		assert.Equal(t, []uint32{0, 1000000123}, ids, args)
	}
	for _, args := range [][]string{
		{"--allow-user", "root", "--allow-user", "1000000123"},
		{"--allow-user", "root, 1000000123,"},
		append(file("a.yaml", "allow-user: [7]"), "--allow-user=root,1000000123"),
		file("a.yaml", "allow-user: root,1000000123"),
		file("a.yaml", "allow_user:\n  - root\n  -\n  - 01000000123\n"),
		file("a.json", `{"allowUser": ["root", 1000000123]}`),
		file("a.toml", `allow-user = ["root", 1000000123]`),
	} {
		check(args)
	}
	t.Setenv("AGENTTX_ALLOW_USER", "root,1000000123")
	check(nil)

	s, err := load(t, AddFlags, "--allow-user=")
	require.NoError(t, err)
	assert.Empty(t, s.AllowUsers)
}

func TestBadAllowUser(t *testing.T) {
	for _, account := range []string{"no-such-account", "root 7", "-1", "4294967295", "4294967296", "1.5"} {
		s, err := load(t, AddFlags, "--allow-user="+account)
		require.NoError(t, err, "commands load it on other machines")
		_, err = s.AllowedUserIDs()
		assert.ErrorContains(t, err, `allow-user: found no account "`+account+`"`)
	}
	for name, text := range map[string]string{
		"a.yaml": "allow-user: [[root]]", "b.yaml": "allow-user: {root: true}", "a.json": `{"allow-user": [{"name": "root"}]}`,
	} {
		_, err := load(t, AddFlags, "--config", save(t, name, text))
		assert.ErrorContains(t, err, "or a list of them", text)
	}
}
