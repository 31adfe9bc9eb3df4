package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"os"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/loopback"
)

// callsNode gives cmd the flags that find a node, and --json, and makes run its action.
func callsNode(cmd *cobra.Command, run func(node *client.Client, args []string) error) *cobra.Command {
	config.AddClientFlags(cmd.Flags())
	return withNode(cmd, func(s config.Settings) string { return s.Token }, run)
}

// callsNodeAsApprover is like callsNode, and presents the approver's token if it is given one.
func callsNodeAsApprover(cmd *cobra.Command, run func(node *client.Client, args []string) error) *cobra.Command {
	config.AddApproverFlags(cmd.Flags())
	return withNode(cmd, func(s config.Settings) string { return cmp.Or(s.ApproverToken, s.Token) }, run)
}

func withNode(cmd *cobra.Command, token func(config.Settings) string, run func(node *client.Client, args []string) error) *cobra.Command {
	addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		settings.Token = token(settings)
		node, err := dial(settings)
		if err != nil {
			return err
		}
		defer node.Close()
		err = run(node, args)
		// A port that speaks TLS answers plain HTTP with a bare 400.
		if connect.CodeOf(err) == connect.CodeInternal && !connect.IsWireError(err) {
			return fmt.Errorf("%s did not answer as a node does (%w): if it serves TLS, give --listen-addr an https:// URL, or set --tls-ca", settings.ListenAddr, err)
		}
		return err
	}
	return cmd
}

// dial returns a client of the node that the settings name. It speaks TLS if
// they have an https address, a certificate to trust, or the node's own.
func dial(settings config.Settings, options ...client.Option) (*client.Client, error) {
	options = append(options, client.WithToken(settings.Token))
	if path := cmp.Or(settings.TLSCA, settings.TLSCert); path != "" {
		trusted, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("read the certificate to check the node against: %w", err)
		}
		check := &tls.Config{RootCAs: x509.NewCertPool()}
		if !check.RootCAs.AppendCertsFromPEM(trusted) {
			return nil, fmt.Errorf("%s holds no PEM certificate to check the node against", path)
		}
		if onThisMachine(settings.ListenAddr) {
			// A node's certificate names it as other machines know it, and it is dialled on loopback.
			check.ServerName = nameIn(settings.TLSCert)
		}
		options = append(options, client.WithTLS(check))
	}
	return client.New(settings.ListenAddr, options...), nil
}

// nameIn is a host that the first certificate in a file is for, or empty.
func nameIn(path string) string {
	text, _ := os.ReadFile(path) // without it, the dialled host is checked
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		switch certificate, err := x509.ParseCertificate(block.Bytes); {
		case err != nil: // The file may hold the key too.
		case len(certificate.DNSNames) > 0:
			return certificate.DNSNames[0]
		case len(certificate.IPAddresses) > 0:
			return certificate.IPAddresses[0].String()
		}
	}
	return ""
}

func onThisMachine(address string) bool {
	host, _, err := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host) // a name is no unspecified address
	return err == nil && (host == "" || ip.IsUnspecified() || loopback.IsLoopback(address))
}
