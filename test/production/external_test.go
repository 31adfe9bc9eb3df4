//go:build external

package production

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestOnTheDevelopmentServer(t *testing.T) {
	t.Parallel()
	address, database := nodetest.FreeAddress(t), filepath.Join(t.TempDir(), "temporal.db")
	host, port, _ := net.SplitHostPort(address)
	var kill func()
	start := func() {
		kill = background(t, exec.Command("temporal", "server", "start-dev", "--headless", "--ip", host, "--port", port,
			"--db-filename", database, "--dynamic-config-value", "frontend.enableServerVersionCheck=false"), os.Kill)
	}
	node := member(t, address, "q")
	node.Launch()
	start()
	node.WaitReady()
	rideOut(t, node, func() { kill() }, start)

	node.Stop()
	second := member(t, address, "q")
	assert.Contains(t, refusal(t, second), node.DataDir)
	output(t, exec.Command("temporal", "workflow", "terminate", "--address", address, "--namespace", "default", "--workflow-id", "agenttx-queue:q"))
	second.Restart()
}

func TestTheComposeFileIsSafe(t *testing.T) {
	t.Parallel()
	var file struct {
		Services map[string]struct {
			Image, Restart string
			Healthcheck    any
			Ports          []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	text, err := exec.Command("docker-compose", "--file", "../../docker-compose.yml", "config", "--format", "json").Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &file))
	require.Contains(t, file.Services, "agenttx")
	for name, service := range file.Services {
		assert.Regexp(t, `^$|:\d+\.\d+`, service.Image, "%s is pinned", name)
		assert.Equal(t, service.Restart == "unless-stopped", service.Healthcheck != nil, "%s has a health check if it keeps running", name)
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
	}
}

func TestAnotherModuleUsesTheClientAlone(t *testing.T) {
	t.Parallel()
	dir := filepath.Dir(save(t, "main.go", `package main

import "github.com/agenttx-go/agenttx/client"

func main() { client.New("").Close() }
`))
	// With this module's own list of versions, Go need not ask a proxy for any.
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join("..", "..", name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	const module = "github.com/agenttx-go/agenttx"
	output(t, exec.Command("go", "-C", dir, "mod", "edit", "-module=example.com/agent", "-require="+module+"@v0.0.0", "-replace="+module+"="+nodetest.Root()))
	output(t, exec.Command("go", "-C", dir, "run", "."))
	assert.NotRegexp(t, "badger|temporal", output(t, exec.Command("go", "-C", dir, "list", "-deps", ".")))
}
