// Package client talks to an agenttx node.
//
// A [Client] has every method of the API, and sends a call again after a lost
// reply or a restart of the node. Over those methods:
//
//   - [Client.Begin] and [Client.Transact] give an agent a transaction, whose
//     tools may be functions of this process ([Func]).
//   - [Client.Open] takes one turn of a transaction that outlives a request, and
//     [Client.Serve] runs the undos, deferred calls and approved calls that fall due between turns.
//   - [Client.Run] runs ordinary code as a saga that survives crashes.
package client

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
)

const (
	// DefaultAddress is where a node listens unless it is told otherwise.
	DefaultAddress = "127.0.0.1:50051"
	// DefaultResendFor is how long a call waits for a node to come back.
	DefaultResendFor = 30 * time.Second

	maxReplyBytes  = 16 << 20
	connectTimeout = 5 * time.Second
)

// Client is a connection to one node. It is safe for concurrent use.
type Client struct {
	agenttxv1connect.AgentTxServiceClient
	transport *http.Transport
}

// Option changes how a Client reaches its node.
type Option func(*options)

type options struct {
	token     string
	tls       *tls.Config
	resendFor time.Duration
}

// WithToken sends the node's bearer token with each call. Empty sends none.
func WithToken(token string) Option { return func(o *options) { o.token = token } }

// WithTLS connects over TLS. A nil config changes nothing.
func WithTLS(config *tls.Config) Option { return func(o *options) { o.tls = config } }

// WithResendFor sets how long a call is sent again while the node is out of
// reach. With 0, each call is sent once.
func WithResendFor(d time.Duration) Option { return func(o *options) { o.resendFor = d } }

// New returns a client of the node at address: a host and port, an http or
// https URL, or empty for [DefaultAddress]. It connects at the first call.
func New(address string, opts ...Option) *Client {
	o := options{resendFor: DefaultResendFor}
	for _, opt := range opts {
		opt(&o)
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment, // It leaves out loopback.
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     o.tls,
		TLSHandshakeTimeout: connectTimeout,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     time.Minute,
	}
	httpClient := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	url := baseURL(address, o.tls != nil)
	resender := &resender{url: url, resendFor: o.resendFor}
	return &Client{
		transport: transport,
		AgentTxServiceClient: agenttxv1connect.NewAgentTxServiceClient(httpClient, url,
			connect.WithAcceptCompression("gzip", nil, nil),
			connect.WithReadMaxBytes(maxReplyBytes),
			connect.WithInterceptors(bearer(o.token), connect.UnaryInterceptorFunc(resender.intercept)),
		),
	}
}

// Close drops the connections that are not in use. Transactions stay open.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func baseURL(address string, secure bool) string {
	if scheme, rest, ok := strings.Cut(address, "://"); ok {
		address, secure = rest, secure || strings.EqualFold(scheme, "https")
	}
	if address == "" {
		address = DefaultAddress
	}
	// A node that listens on every interface is dialled on loopback.
	if host, port, err := net.SplitHostPort(address); err == nil {
		if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
			address = net.JoinHostPort("127.0.0.1", port)
		}
	}
	if secure {
		return "https://" + address
	}
	return "http://" + address
}

func bearer(token string) connect.UnaryInterceptorFunc {
	return func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
			if token != "" {
				req.Header().Set("Authorization", "Bearer "+token)
			}
			return next(ctx, req)
		}
	}
}
