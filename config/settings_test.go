package config

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func load(t *testing.T, add func(*pflag.FlagSet), args ...string) (Settings, error) {
	t.Helper()
	flags := pflag.NewFlagSet("agenttx", pflag.ContinueOnError)
	add(flags)
	require.NoError(t, flags.Parse(args))
	s, err := Load(flags)
	s.given = nil
	return s, err
}

func save(t *testing.T, name, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func TestNothingSetIsTheDefault(t *testing.T) {
	s, err := load(t, AddFlags)
	require.NoError(t, err)
	require.Equal(t, Default(), s)
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("AGENTTX_CONFIG", save(t, "a.yaml", "ui-port: 1\ntemporal-port: 1\nstep-timeout-ms: 1500\nsync-writes: false\n"))
	t.Setenv("AGENTTX_UI_PORT", "2")
	t.Setenv("AGENTTX_TEMPORAL_PORT", "2\r")
	s, err := load(t, AddFlags, "--ui-port", "-1", "--sync-writes")
	require.NoError(t, err)

	want := Default()
	want.File = os.Getenv("AGENTTX_CONFIG")
	want.UIPort, want.TemporalPort, want.StepTimeout = AnyPort, 2, 1500*time.Millisecond
	require.Equal(t, want, s)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := Default()
	want.Token, want.MinFreeDiskMB, want.SyncWrites = "007", 10_000_000, false
	for name, text := range map[string]string{
		"plain.yaml":   "token: 007\nmin-free-disk-mb: 010000000\nsync-writes: false\ntools-file:\n",
		"windows.YML":  "\xef\xbb\xbf---\r\n\r\nToken: '007'\r\nMIN_FREE_DISK_MB: 10000000\r\nsyncWrites: No\r\n---\r\n",
		"no-extension": "token: 007\nmin_free_disk_mb: 10000000\nsync_writes: off",
		"a.json":       "\xef\xbb\xbf" + `{"token": "007", "minFreeDiskMB": 10000000, "sync-writes": false, "fs-root": null}`,
		"a.toml":       "token = '007'\r\nmin_free_disk_mb = 10_000_000\r\nsync-writes = false\r\n",
	} {
		want.File = save(t, name, text)
		s, err := load(t, AddClientFlags, "--config", want.File)
		require.NoError(t, err, name)
		assert.Equal(t, want, s, name)
	}
}

func TestPaths(t *testing.T) {
	home, err := os.UserHomeDir()
	require.NoError(t, err)
	here := t.TempDir()
	t.Chdir(here)
	file := save(t, "a.yaml", "data-dir: ~/data\ntools-file: tools.yaml\n")

	s, err := load(t, AddFlags, "--config", file, "--fs-root", "box")
	require.NoError(t, err)
	s, err = s.Complete()
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(home, "data", "outbox.jsonl"), s.OutboxPath)
	assert.Equal(t, filepath.Join(filepath.Dir(file), "tools.yaml"), s.ToolsFile)
	assert.Equal(t, filepath.Join(here, "box"), s.FSRoot)

	again, err := s.Complete()
	require.NoError(t, err)
	assert.Equal(t, s, again)
}

func TestBadValuesNameTheirSource(t *testing.T) {
	for name, bad := range map[string][]string{
		"max-local-depth":      {"17", "-1", "two", "1.5", "4294967297"},
		"replay-budget-factor": {"0", "NaN", "2,5"},
		"step-timeout-ms":      {"0", "30s", "18446744073710"},
		"retention":            {"7d", "168", "-1h"},
		"sync-writes":          {"ture"},
		"temporal-address":     {"localhost", "http://localhost:7233"},
		"log-format":           {"xml"},
		"listen-addr":          {"50051", "localhost", "ftp://localhost:1", "https://", "https://a:b@localhost", "localhost:65536"},
	} {
		for _, text := range bad {
			t.Run(name+"="+text, func(t *testing.T) {
				complaint := `: "` + text + `" is not valid: use `
				_, err := load(t, AddFlags, "--"+name+"="+text)
				assert.ErrorContains(t, err, "flag --"+name+complaint)

				file := save(t, "a.yaml", name+": "+text)
				_, err = load(t, AddFlags, "--config", file)
				assert.ErrorContains(t, err, name+" in "+file+complaint)

				variable := "AGENTTX_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
				t.Setenv(variable, text)
				_, err = load(t, AddFlags)
				assert.ErrorContains(t, err, "variable "+variable+complaint)
			})
		}
	}
}

func TestBadFilesGetOneLine(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a.yaml", "ui-prot: 1", `"ui-prot" is not a setting: did you mean "ui-port"?`},
		{"a.yaml", "ui-port: 1\nUI_PORT: 2", `"UI_PORT" and "ui-port" are the same setting`},
		{"a.yaml", "ui-port: 1\nui-port: 2", "line 2"},
		{"a.yaml", "ui-port: 1\n---\ntoken: s3cret", "second document"},
		{"a.yaml", "token: [s3cret]", "one number or text"},
		{"a.yaml", "token: s3cret s3cret", "no spaces"},
		{"a.yaml", "ui-port:\u00a01\ntoken: s3cret", "no-break space"},
		{"a.yaml", "```yaml\nui-port: 1\n```", "remove the lines with ```"},
		{"a.yaml", "ui-port=1", "`name: value`"},
		{"a.yaml", `data-dir: "C:\temp"`, "single quotes"},
		{"a.json", `{"token": 12345678901234567890}`, "put it in quotes"},
		{"a.json", `{"ui-port": 1,}`, "not valid JSON"},
		{"a.toml", "[server]\nui-port = 1", `"server" is not a setting`},
	} {
		file := save(t, c.name, c.text)
		_, err := load(t, AddFlags, "--config", file)
		require.ErrorContains(t, err, c.want)
		assert.ErrorContains(t, err, file)
		assert.NotContains(t, err.Error(), "\n")
		assert.NotContains(t, err.Error(), "s3cret")
	}
	_, err := load(t, AddFlags, "--config", filepath.Join(t.TempDir(), "missing.yaml"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestCompleteChecksFieldsSetInCode(t *testing.T) {
	for want, change := range map[string]func(*Settings){
		`setting max-global-resets: "17" is not valid`: func(s *Settings) { s.MaxGlobalResets = 17 },
		"--tls-key":  func(s *Settings) { s.TLSCert = "cert.pem" },
		"--data-dir": func(s *Settings) { s.DataDir = "" },
	} {
		s := Default()
		change(&s)
		_, err := s.Complete()
		assert.ErrorContains(t, err, want)
	}
}

func TestSandboxMayNotHoldTheNodesFiles(t *testing.T) {
	top := t.TempDir()
	in := func(names ...string) string { return filepath.Join(top, filepath.Join(names...)) }
	require.NoError(t, os.Mkdir(in("box"), 0o700))
	require.NoError(t, os.Symlink(in("box"), in("link")))
	for want, change := range map[string]func(*Settings){
		"the data folder":   func(s *Settings) { s.FSRoot = top },
		"the outbox":        func(s *Settings) { s.OutboxPath = in("link", "new", "out.jsonl") },
		"the tools file":    func(s *Settings) { s.FSRoot, s.ToolsFile = in("link"), in("box", "tools.yaml") },
		"the settings file": func(s *Settings) { s.File = in("box", "a.yaml") },
		"the TLS key":       func(s *Settings) { s.TLSCert, s.TLSKey = in("cert.pem"), in("box", "key.pem") },
		"database":          func(s *Settings) { s.FSRoot = in("data", "store", "x") },
	} {
		s := Default()
		s.DataDir, s.FSRoot, s.ToolsFile = in("data"), in("box"), in("box2", "tools.yaml")
		_, err := s.Complete()
		require.NoError(t, err)
		change(&s)
		_, err = s.Complete()
		assert.ErrorContains(t, err, want)
	}
}

func TestTemporalsOwnVariables(t *testing.T) {
	t.Setenv("TEMPORAL_ADDRESS", "cluster:7233")
	s, err := load(t, AddFlags)
	require.NoError(t, err)
	assert.Equal(t, "cluster:7233", s.TemporalAddress)
	assert.Equal(t, "theirs", s.NamespaceOver("theirs"))

	s, err = load(t, AddFlags, "--temporal-address=", "--namespace=default")
	require.NoError(t, err)
	assert.True(t, s.Embedded())
	assert.Equal(t, "default", s.NamespaceOver("theirs"))
}

func TestCheckExposure(t *testing.T) {
	assert.NoError(t, Default().CheckExposure())
	assert.ErrorContains(t, Settings{ListenAddr: "https://localhost:1", Token: "t"}.CheckExposure(), "--tls-cert")
	for _, addr := range []string{":50051", "0.0.0.0:50051", "[::]:1", "example.com:1"} {
		assert.ErrorContains(t, Settings{ListenAddr: addr}.CheckExposure(), "--token")
		assert.NoError(t, Settings{ListenAddr: addr, Token: "t"}.CheckExposure())
	}
}

func TestLogger(t *testing.T) {
	s, err := load(t, AddFlags, "--log-format", "JSON", "--log-level", "warn")
	require.NoError(t, err)
	var out bytes.Buffer
	s.Logger(&out).Info("hidden")
	s.Logger(&out).Warn("shown")
	assert.NotContains(t, out.String(), "hidden")
	assert.Contains(t, out.String(), `"msg":"shown"`)
}

func TestEveryFlagIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../docs/settings.md")
	require.NoError(t, err)
	flags := pflag.NewFlagSet("agenttx", pflag.ContinueOnError)
	AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) { assert.Contains(t, string(manual), "`--"+flag.Name+"`") })
}
