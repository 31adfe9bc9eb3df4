// Package config holds a node's settings and reads them from flags, the
// environment and a file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/agenttx-go/agenttx/internal/loopback"
)

// AnyPort is the [Settings.UIPort] that picks a free port, since 0 means no UI.
const AnyPort = -1

const defaultNamespace = "default"

// Settings configure a node. Start from [Default] or [Load]: the zero value is
// not valid.
type Settings struct {
	// File is the settings file that was read, if any.
	File string

	// ListenAddr is the API's host and port. Port 0 picks a free one.
	// To call a node, it may also be an http or https URL.
	ListenAddr string
	// AdvertiseAddr is where other nodes send callers. Empty means ListenAddr.
	AdvertiseAddr string
	// Token is the API's bearer token. Empty means that the API goes by its caller's account.
	Token string
	// AllowUsers are the names or numeric ids of the accounts that may use the
	// node's ports, besides its own user and root.
	AllowUsers []string
	// ApproverToken, if set, is the only way to approve or reject a commit. It opens the API too.
	ApproverToken string
	// TLSCert and TLSKey are the PEM files that the API serves TLS with.
	TLSCert, TLSKey string
	// TLSCA is the PEM file that client commands check the node against.
	TLSCA string

	// DataDir holds everything that is stored.
	DataDir string
	// FSRoot is the sandbox of the fs.* tools. Empty means workspace in DataDir.
	FSRoot string
	// OutboxPath takes delivered effects. Empty means outbox.jsonl in DataDir.
	OutboxPath string
	// ToolsFile declares the user's own tools.
	ToolsFile string
	// SyncWrites makes whatever was acknowledged survive power loss.
	SyncWrites bool
	// Retention is how long an ended transaction's details are kept.
	Retention time.Duration
	// MinFreeDiskMB is the free space below which new work is refused.
	MinFreeDiskMB int
	// MaxPendingCalls is how many calls may run or wait before more are refused.
	MaxPendingCalls int
	// DrainTimeout is how long a node that is stopping lets tools finish.
	DrainTimeout time.Duration

	// TemporalPort is the embedded server's port. 0 picks a free one.
	TemporalPort int
	// UIPort is the embedded web UI's port: 0 for no UI, or [AnyPort].
	UIPort int
	// TemporalAddress or TemporalProfile names an outside cluster.
	TemporalAddress, TemporalProfile string
	// Namespace and TaskQueue say where in Temporal the node works.
	Namespace, TaskQueue string
	// namespaceGiven tells a default that was asked for from one that was left alone.
	namespaceGiven bool
	// given are the names of the settings that Load has found.
	given []string

	// MaxLocalDepth, MaxGlobalResets and ReplayBudgetFactor are the planner's
	// policy for transactions that bring none.
	MaxLocalDepth, MaxGlobalResets uint32
	ReplayBudgetFactor             float64
	// StepTimeout limits one try of a tool that sets no timeout of its own.
	StepTimeout time.Duration
	// TxIdleTimeout rolls back a transaction that nobody calls. 0 is never.
	TxIdleTimeout time.Duration
	// CompensationRetries is the tries of an undo before the caller is answered.
	CompensationRetries int
	// LateTryWait is how long a try that got no answer may take to land. Its undo runs again after it.
	LateTryWait time.Duration
	// MaxConstraints is how many hints a transaction keeps.
	MaxConstraints int

	// LogFormat is text or json.
	LogFormat string
	// LogLevel is debug, info, warn or error.
	LogLevel string
}

// Default returns the settings of a node that was given none.
func Default() Settings {
	s := Settings{
		ListenAddr:          "127.0.0.1:50051",
		SyncWrites:          true,
		Retention:           7 * 24 * time.Hour,
		LateTryWait:         time.Minute,
		MinFreeDiskMB:       512,
		MaxPendingCalls:     1024,
		DrainTimeout:        45 * time.Second,
		TemporalPort:        7233,
		UIPort:              8233,
		Namespace:           defaultNamespace,
		TaskQueue:           "agenttx",
		MaxLocalDepth:       2,
		MaxGlobalResets:     1,
		ReplayBudgetFactor:  2,
		StepTimeout:         30 * time.Second,
		TxIdleTimeout:       15 * time.Minute,
		CompensationRetries: 3,
		MaxConstraints:      32,
		LogFormat:           "text",
		LogLevel:            "info",
	}
	// Only a node needs a data folder, so Complete is the one to miss it.
	if home, err := os.UserHomeDir(); err == nil {
		s.DataDir = filepath.Join(home, ".agenttx")
	}
	return s
}

// Complete checks the settings and returns them with every path filled in and
// absolute. Calling it again changes nothing.
func (s Settings) Complete() (Settings, error) {
	for _, def := range s.definitions() {
		if err := def.value.settle(""); err != nil {
			return Settings{}, fmt.Errorf("setting %s: %w", def.name, err)
		}
	}
	switch {
	case s.DataDir == "":
		return Settings{}, errors.New("there is no folder to keep data in: name one with --data-dir")
	case s.ApproverToken != "" && s.ApproverToken == s.Token:
		return Settings{}, errors.New("--approver-token must differ from --token, which the agents have")
	case (s.TLSCert == "") != (s.TLSKey == ""):
		return Settings{}, errors.New("TLS needs a certificate and its key: set both --tls-cert and --tls-key")
	}
	s.FSRoot = cmp.Or(s.FSRoot, s.Workspace())
	s.OutboxPath = cmp.Or(s.OutboxPath, filepath.Join(s.DataDir, defaultOutbox))
	return s, s.checkSandbox()
}

// Embedded reports whether the node runs its own Temporal server.
func (s Settings) Embedded() bool { return s.TemporalAddress == "" && s.TemporalProfile == "" }

// NamespaceOver returns the namespace that was set, or else the one that Temporal's own settings name.
func (s Settings) NamespaceOver(temporals string) string {
	if s.namespaceGiven || s.Namespace != defaultNamespace {
		return s.Namespace
	}
	return cmp.Or(temporals, s.Namespace)
}

// CheckExposure refuses an address that a node must not listen on: a URL, whose
// https would turn nothing on, or one that other machines could call without a token.
func (s Settings) CheckExposure() error {
	if isURL(s.ListenAddr) {
		return fmt.Errorf("a node cannot listen on the URL %q: give --listen-addr a host and a port, and for TLS set --tls-cert and --tls-key", s.ListenAddr)
	}
	if s.Token == "" && !loopback.IsLoopback(s.ListenAddr) {
		return fmt.Errorf("other machines could call %q without a token: set --token (or AGENTTX_TOKEN), or give --listen-addr the host 127.0.0.1", s.ListenAddr)
	}
	return nil
}

// Logger returns a logger that writes to w in the set format, from the set level up.
func (s Settings) Logger(w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(s.LogLevel)) // an unchecked level stays info
	options := &slog.HandlerOptions{Level: level}
	if s.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
