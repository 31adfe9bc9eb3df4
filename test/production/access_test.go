package production

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// certificate is signed by itself, and serves either end of a connection.
type certificate struct {
	certFile, keyFile string
	config            *tls.Config
}

func newCertificate(t *testing.T) certificate {
	return sign(t, &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
}

func sign(t *testing.T, template *x509.Certificate) certificate {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template.NotAfter = time.Now().Add(time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	certPEM, trusted := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), x509.NewCertPool()
	require.True(t, trusted.AppendCertsFromPEM(certPEM))
	return certificate{
		save(t, "cert.pem", string(certPEM)),
		save(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))),
		&tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
			RootCAs:      trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		},
	}
}

func TestTokenAndTLS(t *testing.T) {
	t.Parallel()
	const token = "right-t0ken"
	cert := newCertificate(t)
	node := nodetest.Start(t, "--token", token, "--tls-cert", cert.certFile, "--tls-key", cert.keyFile)
	web, base := &http.Client{Transport: &http.Transport{TLSClientConfig: cert.config.Clone()}}, "https://"+node.Address
	conn, err := grpc.NewClient(node.Address, grpc.WithTransportCredentials(credentials.NewTLS(cert.config)))
	require.NoError(t, err)
	defer conn.Close()

	service := pb.File_agenttx_v1_agenttx_proto.Services().Get(0)
	methods := []string{"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}
	for i := range service.Methods().Len() {
		methods = append(methods, "/"+string(service.FullName())+"/"+string(service.Methods().Get(i).Name()))
	}
	for _, sent := range []string{"", "Bearer", "Bearer wrong", "Bearer " + token + "x", "Bearer " + token[1:], "Basic " + token, token} {
		for _, method := range methods {
			err := conn.Invoke(metadata.AppendToOutgoingContext(t.Context(), "authorization", sent), method, &emptypb.Empty{}, &emptypb.Empty{})
			assert.Equal(t, codes.Unauthenticated, status.Code(err), "%s with %q: %v", method, sent, err)
		}
		for _, path := range append(methods, "/mcp", "/metrics", "/healthz/../metrics") {
			for _, verb := range []string{http.MethodGet, http.MethodPost} {
				code, _ := fetch(t, web, verb, base+path, "{}", "Authorization", sent)
				assert.Equal(t, http.StatusUnauthorized, code, "%s %s with %q", verb, path, sent)
			}
		}
	}

	api := dial(t, node, client.WithToken(token), client.WithTLS(cert.config.Clone()))
	api.open("t", `kv.put {"key":"a"}`)
	api.commit("t")
	assert.Contains(t, mustRun(t, "list", "--listen-addr", node.Address, "--token", token, "--tls-ca", cert.certFile), "COMMITTED")
	code, _ := fetch(t, web, http.MethodGet, base+"/metrics", "", "Authorization", "bearer "+token)
	assert.Equal(t, http.StatusOK, code)
	stream, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token))
	require.NoError(t, err)
	require.NoError(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}))
	listed, err := stream.Recv()
	require.NoError(t, err)
	assert.Contains(t, listed.String(), service.FullName())

	checked, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err, "health needs no token")
	assert.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, checked.Status)
	assert.NotEqual(t, http.StatusOK, health(t, node), "there is no plain HTTP beside TLS")
	for _, path := range []string{"/healthz", "/metrics", "/mcp", methods[2]} {
		for header, foreign := range map[string]string{"Host": "example.com", "Origin": "https://example.com"} {
			code, _ := fetch(t, web, http.MethodGet, base+path, "", "Authorization", "Bearer "+token, header, foreign)
			assert.Equal(t, http.StatusForbidden, code, "%s with a foreign %s", path, header)
		}
	}
	assert.NotContains(t, node.Log(), token)
}

func TestCommandsReachANodeThroughItsOwnSettings(t *testing.T) {
	t.Parallel()
	settingsWithNewCertificate := func() string {
		cert := sign(t, &x509.Certificate{DNSNames: []string{"*.example.com"}})
		return save(t, "agenttx.yaml", fmt.Sprintf("tls-cert: %q\ntls-key: %q\n", cert.certFile, cert.keyFile))
	}
	own := settingsWithNewCertificate()
	node := nodetest.Start(t, "--config", own)
	assert.Contains(t, mustRun(t, "list", "--config", own, "--listen-addr", node.Address), "No transactions")
	output, err := agenttx(t, "list", "--config", settingsWithNewCertificate(), "--listen-addr", node.Address)
	require.Error(t, err)
	assert.Contains(t, output, "unknown authority")
}

func TestUnsafeStartsAreRefused(t *testing.T) {
	t.Parallel()
	shared, project := t.TempDir(), t.TempDir()
	require.NoError(t, os.Chmod(shared, 0o777|os.ModeSticky))
	require.NoError(t, os.Mkdir(filepath.Join(project, "store"), 0o755))
	notPEM := save(t, "cert.pem", "hello")
	for want, flags := range map[string][]string{
		"without a token":          {"--listen-addr", "0.0.0.0:0"},
		"cannot listen on the URL": {"--listen-addr", "https://127.0.0.1:0"},
		"cannot use --tls-cert":    {"--tls-cert", notPEM, "--tls-key", notPEM},
		"shared by":                {"--data-dir", shared},
		"is not agenttx's":         {"--data-dir", project},
		"holds the data folder":    {"--data-dir", filepath.Join(project, "data"), "--fs-root", project},
	} {
		assert.Contains(t, refusal(t, nodetest.New(t, flags...)), want)
	}
	left, err := os.ReadDir(project)
	require.NoError(t, err)
	assert.Len(t, left, 1)
}

func TestOnlyTheNodesOwnFolderIsMadePrivate(t *testing.T) {
	t.Parallel()
	mode := func(path ...string) os.FileMode {
		info, err := os.Stat(filepath.Join(path...))
		require.NoError(t, err)
		return info.Mode().Perm()
	}
	empty, project := t.TempDir(), filepath.Dir(save(t, "notes.txt", ""))
	for dir, want := range map[string]os.FileMode{empty: 0o700, project: 0o755} {
		require.NoError(t, os.Chmod(dir, 0o755))
		node := nodetest.Start(t, "--data-dir", dir)
		node.Kill()
		assert.Equal(t, want, mode(dir))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		for _, entry := range entries {
			assert.Zero(t, mode(dir, entry.Name())&0o077, entry.Name())
		}
	}
}
