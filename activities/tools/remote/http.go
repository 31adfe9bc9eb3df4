package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
)

// idleTimeout is below the keep-alive time of common servers. A request that
// crosses the server's goodbye cannot be told from one that it acted on.
const idleTimeout = time.Second

var errResend = errors.New("connection closed")

type sentKey struct{}

// Watch returns a context for one request, and a flag that is set once that
// request may have reached the server.
func Watch(ctx context.Context) (context.Context, *atomic.Bool) {
	sent := new(atomic.Bool)
	trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}
	return httptrace.WithClientTrace(context.WithValue(ctx, sentKey{}, sent), trace), sent
}

// Transport keeps connections alive, yet sends a watched request at most once.
var Transport http.RoundTripper = newTransport()

func newTransport() *http.Transport {
	// HTTP/2 sends requests again from a loop that offers no such hook.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Protocols:           &protocols,
		IdleConnTimeout:     idleTimeout,
		MaxIdleConnsPerHost: 64,
		TLSHandshakeTimeout: 10 * time.Second,
		// When a reused connection drops, net/http silently repeats a GET or a
		// request with an Idempotency-Key. It asks for the proxy each time.
		Proxy: func(request *http.Request) (*url.URL, error) {
			if sent, ok := request.Context().Value(sentKey{}).(*atomic.Bool); ok && sent.Load() {
				return nil, errResend
			}
			return http.ProxyFromEnvironment(request)
		},
	}
}

// ByStatus is how an HTTP answer to a write is usually read.
func ByStatus(response *http.Response) tools.Result {
	result := tools.Result{Outcome: tools.Unknown, RetryAfter: retryAfter(response.Header.Get("Retry-After"))}
	switch status := response.StatusCode; {
	case status/100 == 2:
		result.Outcome, result.Accepted = tools.OK, mayYetLand(status)
	case mayYetLand(status):
		result.Unanswered = true
	case status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status == http.StatusTooEarly:
		result.Outcome = tools.Retry
	case status/100 == 4:
		result.Outcome = tools.Refused
	case status/100 == 3:
		result.Hint = new(hints.New(hints.HTTPClientError, "", "", fmt.Sprintf(
			"The service answered with a redirect (HTTP %d), and redirects are not followed. Put the final URL in the tools file.", status)))
	}
	return result
}

// mayYetLand reports whether the work can go on after an answer: it was
// queued, or a gateway lost or gave up on the service behind it.
func mayYetLand(status int) bool {
	switch status {
	case http.StatusAccepted, http.StatusBadGateway, http.StatusGatewayTimeout:
		return true
	case 520, 522, 524, 527, 598, 599: // Cloudflare's and some proxies' own codes for the last two
		return true
	}
	return false
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}
