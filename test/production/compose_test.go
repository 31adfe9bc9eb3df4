//go:build compose && unix

package production

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

// arrangement is docker-compose.yml with every host name, port and path made local.
type arrangement struct {
	Services map[string]struct {
		Command     []string
		Environment map[string]string
		Healthcheck struct{ Test []string }
	}
	Configs map[string]struct{ Content string }
}

func (a arrangement) command(service string, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.TempDir()}
	for name, value := range a.Services[service].Environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// freePorts are below 32768, since Temporal keeps its members' ports in a smallint.
func freePorts(n int) (ports []string) {
	for port := 20000 + rand.IntN(10000); len(ports) < n; port++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			ports = append(ports, strconv.Itoa(port))
		}
	}
	return ports
}

// TestTheComposeArrangementAsProcesses needs docker-compose, PostgreSQL's
// programs, nginx, temporal, temporal-server and temporal-sql-tool on PATH.
func TestTheComposeArrangementAsProcesses(t *testing.T) {
	ui := strings.TrimPrefix(startCluster(t, "--ui-port", "-1").UIURL, "http://")
	free := freePorts(10)
	databasePort, temporalPort, guard := free[8], free[9], nodetest.FreeAddress(t)
	cluster := "127.0.0.1:" + temporalPort
	server := strings.TrimSpace(output(t, exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "go.temporal.io/server")))
	var a arrangement
	require.NoError(t, json.Unmarshal([]byte(strings.NewReplacer(
		"$$", "$", "5432", databasePort, "temporal:7233", cluster, "0.0.0.0", "127.0.0.1", "ui:8080", ui, "listen 8233", "listen "+guard,
		`HOST": "postgres"`, `HOST": "127.0.0.1"`, `SEEDS": "postgres"`, `SEEDS": "127.0.0.1"`, "/etc/temporal/schema", server+"/schema",
	).Replace(output(t, exec.Command("docker-compose", "--file", "../../docker-compose.yml", "config", "--format", "json")))), &a))

	startPostgres(t, a, databasePort)
	for range 2 { // it runs at every start
		output(t, a.command("schema", a.Services["schema"].Command...))
	}
	ports := a.Services["temporal"].Environment
	for i, name := range strings.Fields("FRONTEND_HTTP FRONTEND_MEMBERSHIP HISTORY_GRPC HISTORY_MEMBERSHIP MATCHING_GRPC MATCHING_MEMBERSHIP WORKER_GRPC WORKER_MEMBERSHIP") {
		ports[name+"_PORT"] = free[i]
	}
	ports["FRONTEND_GRPC_PORT"] = temporalPort
	var kill func()
	start := func() { kill = background(t, a.command("temporal", "temporal-server", "start"), os.Kill) }
	start()

	node := member(t, "", "agenttx")
	node.Env = a.command("agenttx", "agenttx").Env[2:]
	node.Launch()
	for range 2 {
		nodetest.Await(t, "the namespace", func() bool { return a.command("namespace", a.Services["namespace"].Command...).Run() == nil })
	}
	node.WaitReady()
	require.Equal(t, cluster, node.TemporalAddress)
	rideOut(t, node, func() { kill() }, start)
	killAToolWorker(t, cluster)

	nginx := save(t, "nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
http { access_log off; client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e; %s }`, a.Configs["ui-guard"].Content))
	background(t, exec.Command("nginx", "-e", "stderr", "-p", filepath.Dir(nginx), "-c", nginx), os.Kill)
	status := func(headers ...string) int {
		code, _ := fetch(t, http.DefaultClient, http.MethodGet, "http://"+guard+"/healthz", "", headers...)
		return code
	}
	nodetest.Await(t, "the web UI", func() bool { return status() == http.StatusOK })
	assert.Equal(t, http.StatusOK, status("Origin", "http://localhost:8233"))
	for header, foreign := range map[string]string{"Host": "localhost.example.com", "Origin": "http://localhost.example.com"} {
		code, body := fetch(t, http.DefaultClient, http.MethodGet, "http://"+guard+"/", "", header, foreign)
		assert.Equal(t, http.StatusForbidden, code, header)
		assert.Contains(t, body, "nginx", "the guard answered, and not the embedded UI behind it")
	}
}

func startPostgres(t *testing.T, a arrangement, port string) {
	dir, err := os.MkdirTemp("", "postgres")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	settings, password := a.Services["postgres"].Environment, filepath.Join(dir, "password")
	require.NoError(t, os.WriteFile(password, []byte(settings["POSTGRES_PASSWORD"]), 0o644))
	postgres := func(args ...string) *exec.Cmd {
		cmd := a.command("postgres", append(args, "-D", filepath.Join(dir, "data"))...)
		if cmd.Dir = dir; os.Geteuid() == 0 { // PostgreSQL refuses root
			const nobody = 65534
			require.NoError(t, os.Chown(dir, nobody, nobody))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return cmd
	}
	output(t, postgres("initdb", "--no-sync", "--encoding=UTF8", "--auth=scram-sha-256", "--username", settings["POSTGRES_USER"], "--pwfile", password))
	background(t, postgres("postgres", "-h", "127.0.0.1", "-p", port, "-k", dir), os.Interrupt)
	nodetest.Await(t, "PostgreSQL", func() bool { return a.command("postgres", a.Services["postgres"].Healthcheck.Test[1:]...).Run() == nil })
}
