package toolsfile

import (
	"fmt"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/agenttx-go/agenttx/activities/tools/httptool"
)

// auth reads OAuth2 client credentials. Equal ones share their tokens,
// since some servers revoke a token when they issue the next.
func (p *parser) auth(n *yaml.Node) *httptool.OAuth2 {
	if n == nil {
		return nil
	}
	before := p.Mistakes()
	f := p.Fields(n, "auth", "token_url", "client_id", "client_secret", "scopes", "params")
	p.Require(n, "auth", f, "token_url", "client_id", "client_secret")
	// A value that was read from a file often ends in a line break.
	read := func(n *yaml.Node, field string) string { return strings.TrimSpace(p.setting(n, field)) }
	config := &clientcredentials.Config{
		TokenURL:       read(f["token_url"], "url"), // Its real name would have an ordinary value in it masked as a token.
		ClientID:       read(f["client_id"], "client_id"),
		ClientSecret:   read(f["client_secret"], "client_secret"),
		EndpointParams: url.Values{},
	}
	for _, scope := range p.OneOrMore(f["scopes"]) {
		config.Scopes = append(config.Scopes, read(scope, "scopes"))
	}
	for _, param := range p.Pairs(f["params"], "params") {
		if param.Key.Value == "scope" {
			p.Fail(param.Key, `give the scope as "scopes", next to "params"`)
		}
		config.EndpointParams.Set(param.Key.Value, read(param.Value, param.Key.Value))
	}
	if p.Mistakes() == before && !isURL(config.TokenURL) {
		p.Fail(f["token_url"], "the token_url must start with http:// or https:// and a valid host")
	}
	key := fmt.Sprintf("%q", []any{config.TokenURL, config.ClientID, config.ClientSecret, config.Scopes, config.EndpointParams.Encode()})
	if p.logins == nil {
		p.logins = map[string]*httptool.OAuth2{}
	}
	if p.logins[key] == nil {
		p.logins[key] = httptool.NewOAuth2(config, p.secrets)
	}
	return p.logins[key]
}
