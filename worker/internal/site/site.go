// Package site serves the node's page for people. It only translates: all that it shows and does is a call of the API.
package site

import (
	"net/http"
	"net/url"

	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
)

// Options are what the page works with.
type Options struct {
	API agenttxv1connect.AgentTxServiceHandler
	// HasApproverToken makes the forms of an approver ask for it.
	HasApproverToken bool
	// TemporalUI is the address of the embedded web UI, or empty.
	TemporalUI, Namespace string
}

type site struct{ Options }

// New returns the page. Put it behind [Admit].
func New(options Options) http.Handler {
	s, mux := &site{options}, http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.list)
	mux.HandleFunc("GET /transaction", func(w http.ResponseWriter, r *http.Request) { s.transaction(w, r, nil) })
	mux.HandleFunc("POST /transaction", s.act)
	return mux
}

// Mount gives the page's paths to handler.
func Mount(mux *http.ServeMux, handler http.Handler) {
	mux.Handle("/{$}", handler)
	mux.Handle("/transaction", handler)
}

// PathOf is where a transaction is shown. The id is no part of the path, since it may be any text, such as "..".
func PathOf(id string) string { return "/transaction?id=" + url.QueryEscape(id) }

// link is a path with the query of these names and values, but for the empty ones.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}
