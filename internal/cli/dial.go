package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
)

// dial returns a client of the node that the settings name. It speaks TLS if
// they have an https address, a certificate to trust, or the node's own.
func dial(settings config.Settings, options ...client.Option) (*client.Client, error) {
	options = append(options, client.WithToken(settings.Token))
	if path := cmp.Or(settings.TLSCA, settings.TLSCert); path != "" {
		pem, err := os.ReadFile(path) //nolint:gosec // The user names the file.
		if err != nil {
			return nil, fmt.Errorf("read the certificate to check the node against: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate to check the node against", path)
		}
		options = append(options, client.WithTLS(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}))
	}
	return client.New(settings.ListenAddr, options...), nil
}
