// Package browser tests the node's page and Temporal's UI in Chromium, which it drives by WebDriver.
package browser

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/servers"
)

// The widths of a desktop's window and of a phone's screen.
const (
	Wide   = 1280
	Narrow = 375
)

// WebDriver's codes for keys, for [Browser.Press].
const (
	Tab   = "\ue004"
	Enter = "\ue007"
)

type object = map[string]any

// Browser is one window. Its methods fail the test on any error.
type Browser struct {
	t       testing.TB
	session string
}

// Start opens a wide window that can reach only this machine. It closes when the test ends.
func Start(t testing.TB) *Browser {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	require.NoError(t, err)
	address := nodetest.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	stop, err := servers.Start(t.Context(), exec.Command("chromedriver", "--port="+port), t.TempDir(), func([]byte) error {
		return send(http.MethodGet, "http://"+address+"/status", nil, nil)
	})
	require.NoError(t, err)
	t.Cleanup(stop)

	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // Chromium does not start as root without it
	}
	b := &Browser{t: t, session: "http://" + address + "/session"}
	var created struct{ SessionID string }
	b.post("", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": chromium, "args": flags},
		"timeouts":           object{"implicit": nodetest.Patience.Milliseconds(), "script": nodetest.Patience.Milliseconds()},
	}}}, &created)
	b.session += "/" + created.SessionID
	t.Cleanup(func() { require.NoError(t, send(http.MethodDelete, b.session, nil, nil)) })
	b.Resize(Wide)
	return b
}

// Open goes to an address, and waits until it has loaded.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.post("/url", object{"url": url}, nil)
}

// Eval runs a function's body in the page, and decodes what it returns into result, unless that is nil.
func (b *Browser) Eval(body string, result any) {
	b.t.Helper()
	b.post("/execute/sync", object{"script": body, "args": []any{}}, result)
}

// Await waits until the page shows each of the texts, and returns all that it shows.
func (b *Browser) Await(texts ...string) (shown string) {
	b.t.Helper()
	found := false
	defer func() {
		if !found {
			b.t.Logf("the page shows:\n%s", shown)
		}
	}()
	read := object{"script": "return document.readyState == 'complete' ? document.body.innerText : ''", "args": []any{}}
	nodetest.Await(b.t, fmt.Sprintf("the page to show %q", texts), func() bool {
		found = send(http.MethodPost, b.session+"/execute/sync", read, &shown) == nil // it fails between two pages
		for _, text := range texts {
			found = found && strings.Contains(shown, text)
		}
		return found
	})
	return shown
}

// Click waits for the element at an XPath, and clicks it.
func (b *Browser) Click(xpath string) {
	b.t.Helper()
	b.post(b.find(xpath)+"/click", object{}, nil)
}

// Type waits for the field at an XPath, and types into it.
func (b *Browser) Type(xpath, text string) {
	b.t.Helper()
	b.post(b.find(xpath)+"/value", object{"text": text}, nil)
}

// Press sends keys to whatever has the focus.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	var actions []object
	for _, key := range keys {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	b.post("/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": actions}}}, nil)
}

// Resize sets the window's width. At [Narrow] it is a phone's.
func (b *Browser) Resize(width int) {
	b.t.Helper()
	b.devTools("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": width <= Narrow}, nil)
}

// Screenshot saves the whole page as name.png in the folder AGENTTX_SCREENSHOTS, if that is set.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	dir := os.Getenv("AGENTTX_SCREENSHOTS")
	if dir == "" {
		return
	}
	var picture struct{ Data []byte }
	b.devTools("Page.captureScreenshot", object{"captureBeyondViewport": true}, &picture)
	require.NoError(b.t, os.MkdirAll(dir, 0o755))
	require.NoError(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture.Data, 0o644))
}

func (b *Browser) find(xpath string) (path string) {
	b.t.Helper()
	const idKey = "element-6066-11e4-a52e-4f735466cecf" // fixed by the standard
	var element map[string]string
	b.post("/element", object{"using": "xpath", "value": xpath}, &element)
	return "/element/" + element[idKey]
}

func (b *Browser) devTools(command string, params object, result any) {
	b.t.Helper()
	b.post("/goog/cdp/execute", object{"cmd": command, "params": params}, result)
}

func (b *Browser) post(path string, body object, result any) {
	b.t.Helper()
	require.NoError(b.t, send(http.MethodPost, b.session+path, body, result))
}

func send(method, url string, body object, result any) error {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, url, &encoded)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply struct{ Value json.RawMessage }
	switch err := json.NewDecoder(response.Body).Decode(&reply); {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s %s: %.500s", method, url, reply.Value)
	case result == nil:
		return nil
	}
	return json.Unmarshal(reply.Value, result)
}
