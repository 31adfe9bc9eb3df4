package mcptool

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// stopGrace is how long a server has to leave once its input is closed.
const stopGrace = 2 * time.Second

// inherited are the variables that any program needs. The node's others hold
// secrets that are meant for other tools.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
	"APPDATA", "LOCALAPPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "PATHEXT", "PROGRAMFILES",
	"SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
}

// process is a running server, and the writing end of its input.
type process struct {
	io.WriteCloser
	command *exec.Cmd
	kill    context.CancelFunc
}

func startProcess(config Config, stderr io.Writer) (mcp.Transport, error) {
	ctx, kill := context.WithCancel(context.Background())
	p := &process{command: exec.CommandContext(ctx, config.Command, config.Args...), kill: kill}
	p.command.Dir, p.command.Stderr, p.command.WaitDelay, p.command.Env = config.Dir, stderr, stopGrace, []string{}
	for _, name := range inherited {
		if value, set := os.LookupEnv(name); set {
			p.command.Env = append(p.command.Env, name+"="+value)
		}
	}
	for name, value := range config.Env {
		p.command.Env = append(p.command.Env, name+"="+value)
	}
	killAsGroup(p.command)
	stdout, err := p.command.StdoutPipe()
	if err == nil {
		p.WriteCloser, err = p.command.StdinPipe()
	}
	if err == nil {
		err = p.command.Start()
	}
	if err != nil {
		kill()
		return nil, err
	}
	return &mcp.IOTransport{Reader: io.NopCloser(newMessages(stdout, stderr)), Writer: p, MaxLineLength: maxMessageBytes}, nil
}

// Close asks the server to leave, and kills it if it stays.
func (p *process) Close() error {
	defer p.kill()
	defer time.AfterFunc(stopGrace, p.kill).Stop()
	p.WriteCloser.Close()
	return p.command.Wait()
}

// tail keeps the end of what a server logs, on either of its outputs.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 64 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-kept, 0):]
	return len(p), nil
}

// lastWords shows far less than is kept, so that it never starts inside a secret.
func (t *tail) lastWords(secrets *remote.Secrets) string {
	const shown = 1 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(secrets.Mask(string(t.text)))
	return strings.ToValidUTF8(text[max(len(text)-shown, 0):], "")
}
