package httptool

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// OAuth2 gets tokens with client credentials, and keeps each until it expires.
// The library's own cache would tie every fetch to the first try's deadline.
type OAuth2 struct {
	config  *clientcredentials.Config
	issued  *remote.Issued
	current atomic.Pointer[oauth2.Token]
	// fetching is a lock that a try can give up waiting for.
	fetching chan struct{}
}

// NewOAuth2 connects to nothing. It makes secrets mask the client's secret and its tokens.
func NewOAuth2(config *clientcredentials.Config, secrets *remote.Secrets) *OAuth2 {
	// A secret may stand in the file itself, and is escaped before it goes into a Basic header.
	own := secrets.Issue()
	if secrets.Mask(config.ClientSecret) == config.ClientSecret {
		own.Hide(config.ClientSecret)
	}
	if escaped := url.QueryEscape(config.ClientSecret); escaped != config.ClientSecret {
		own.Hide(escaped)
	}
	return &OAuth2{config: config, issued: secrets.Issue(), fetching: make(chan struct{}, 1)}
}

// tokenClient follows no redirect, which would take the secret to another host.
var tokenClient = &http.Client{
	Transport:     remote.Transport,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (o *OAuth2) token(ctx context.Context) (*oauth2.Token, error) {
	select {
	case o.fetching <- struct{}{}:
		defer func() { <-o.fetching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if token := o.current.Load(); token.Valid() {
		return token, nil
	}
	token, err := o.config.Token(context.WithValue(ctx, oauth2.HTTPClient, tokenClient))
	if err != nil {
		return nil, err
	}
	o.issued.Hide(token.AccessToken)
	o.current.Store(token)
	return token, nil
}

// forget drops the token that a request was turned away with, unless another try has replaced it.
func (o *OAuth2) forget(rejected *http.Request) {
	if token := o.current.Load(); token != nil && strings.HasSuffix(rejected.Header.Get("Authorization"), " "+token.AccessToken) {
		o.current.CompareAndSwap(token, nil)
	}
}

// noToken is the result of a try that ended at the token endpoint.
func noToken(err error) tools.Result {
	const start = "Could not get an OAuth2 token, so nothing was sent: "
	later := func(category hints.Category, cause string) tools.Result {
		result := tools.Refuse(hints.New(category, "", "", start+cause+". Send the step again later."))
		result.Outcome = tools.Retry
		return result
	}
	denied, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		return later(hints.ConnectionFailure, remote.Cause(err))
	}
	// The body is left out, since it may hold a token that is not masked yet.
	status := denied.Response.StatusCode
	cause := strings.TrimSpace(fmt.Sprintf("the token endpoint answered HTTP %d %s", status, denied.ErrorCode))
	result := tools.Refuse(hints.New(hints.Authentication, "", "", start+cause+". A person must check the tool's auth."))
	if usual := remote.ByStatus(denied.Response); usual.Outcome == tools.Retry || status >= 500 {
		result = later(hints.HTTPServerError, cause)
		result.RetryAfter = usual.RetryAfter
	}
	// A hint is cut before it is masked, so text of any length goes only into the error.
	result.Error = strings.TrimSpace(start + cause + " " + denied.ErrorDescription)
	return result
}
