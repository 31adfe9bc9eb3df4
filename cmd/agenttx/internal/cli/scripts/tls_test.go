package scripts

import (
	"encoding/pem"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
)

func TestCommandsSpeakTLSWhenGivenACertificateOrAURL(t *testing.T) {
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: nodetest.Start(t).Address}))
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()
	certificate := filepath.Join(t.TempDir(), "cert.pem")
	require.NoError(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))

	for variable, works := range map[string]bool{"AGENTTX_TLS_CA": true, "AGENTTX_TLS_CERT": true, "UNRELATED": false} {
		list := exec.CommandContext(t.Context(), nodetest.Binary(t), "list", "--listen-addr", front.Listener.Addr().String())
		list.Env = append(os.Environ(), variable+"="+certificate)
		out, err := list.CombinedOutput()
		require.Equal(t, works, err == nil, "%s: %s", variable, out)
		if !works {
			require.Contains(t, string(out), "if it serves TLS, give --listen-addr an https:// URL")
		}
	}

	byURL := func(flags ...string) string {
		out, _ := exec.CommandContext(t.Context(), nodetest.Binary(t), append([]string{"list", "--listen-addr", front.URL + "/"}, flags...)...).CombinedOutput()
		return string(out)
	}
	require.Contains(t, byURL("--tls-ca", certificate), "No transactions")
	require.Contains(t, byURL(), "failed to verify certificate", "the system's authorities decide")
}
