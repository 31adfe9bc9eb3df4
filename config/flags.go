package config

import (
	"slices"
	"time"

	"github.com/spf13/pflag"
)

const configFlag = "config"

// definition ties a setting's name to its field.
type definition struct {
	name  string
	value value
	usage string
}

// definitions lists every setting, bound to the fields of s.
func (s *Settings) definitions() []definition {
	const (
		lastPort = 65535
		year     = 365 * 24 * time.Hour
	)
	return []definition{
		{"listen-addr", apiAddress(&s.ListenAddr), "address of the API; port 0 picks a free one; to call a node, also an https:// URL"},
		{"advertise-addr", text(&s.AdvertiseAddr), "address that other nodes send this one's callers to (default --listen-addr)"},
		{"token", token(&s.Token), "bearer token of the API; prefer AGENTTX_TOKEN, as other users can read flags"},
		{"allow-user", list(&s.AllowUsers), "accounts that may use the node besides its own and root: names or ids, repeated or with commas"},
		{"approver-token", token(&s.ApproverToken), "the only token that may approve a commit; prefer AGENTTX_APPROVER_TOKEN"},
		{"tls-cert", path(&s.TLSCert), "PEM certificate that the API serves TLS with"},
		{"tls-key", path(&s.TLSKey), "PEM key of --tls-cert"},
		{"tls-ca", path(&s.TLSCA), "PEM certificate that client commands check the node against"},

		{"data-dir", path(&s.DataDir), "folder for everything stored"},
		{"fs-root", path(&s.FSRoot), "sandbox of the fs.* tools (default workspace in the data folder)"},
		{"outbox-path", path(&s.OutboxPath), "file of delivered effects (default outbox.jsonl in the data folder)"},
		{"tools-file", path(&s.ToolsFile), "file that declares your own tools"},
		{"sync-writes", boolean(&s.SyncWrites), "make whatever was acknowledged survive power loss"},
		{"retention", duration(&s.Retention, time.Second, 100*year), "how long an ended transaction's details are kept"},
		{"min-free-disk-mb", whole(&s.MinFreeDiskMB, 0, 1_000_000_000), "free disk space below which new work is refused"},
		{"max-pending-calls", whole(&s.MaxPendingCalls, 1, 1_000_000), "calls that may run or wait before more are refused"},
		{"drain-timeout", duration(&s.DrainTimeout, 0, year), "how long a node that is stopping lets calls and tools finish"},

		{"temporal-port", whole(&s.TemporalPort, 0, lastPort), "loopback port of the embedded Temporal server; 0 picks a free one"},
		{"ui-port", whole(&s.UIPort, AnyPort, lastPort), "loopback port of the Temporal web UI; 0 is no UI, -1 picks a free one"},
		{"temporal-address", clusterAddress(&s.TemporalAddress), "host:port of an outside Temporal cluster (default the embedded server)"},
		{"temporal-profile", text(&s.TemporalProfile), "Temporal CLI profile that describes an outside cluster"},
		{"namespace", name(&s.Namespace), "Temporal namespace"},
		{"task-queue", name(&s.TaskQueue), "Temporal task queue"},

		{"max-local-depth", whole(&s.MaxLocalDepth, 0, 16), "backtracks for one failing step"},
		{"max-global-resets", whole(&s.MaxGlobalResets, 0, 16), "times that a transaction may start over"},
		{"replay-budget-factor", number(&s.ReplayBudgetFactor, 0.1, 1000), "scales how many steps recovery may repeat"},
		{"step-timeout-ms", units(&s.StepTimeout, time.Millisecond, 1, year), "time for one try of a tool"},
		{"tx-idle-timeout-secs", units(&s.TxIdleTimeout, time.Second, 0, 100*year), "time without a call after which a transaction is rolled back or, if it stays open, yields its files; 0 is never"},
		{"compensation-retries", whole(&s.CompensationRetries, 1, 100), "tries of an undo before the caller is answered"},
		{"late-try-wait", duration(&s.LateTryWait, 100*time.Millisecond, year), "how long a try that got no answer may take to land; its undo runs again after it"},
		{"max-constraints", whole(&s.MaxConstraints, 1, 1000), "hints that a transaction keeps; the oldest goes first"},

		{"log-format", choice(&s.LogFormat, "text", "json"), "text or json"},
		{"log-level", choice(&s.LogLevel, "debug", "info", "warn", "error"), "debug, info, warn or error"},
	}
}

// AddFlags adds --config and a flag for every setting.
func AddFlags(flags *pflag.FlagSet) { addFlags(flags) }

// AddClientFlags adds --config and the flags that a command needs to call a node.
func AddClientFlags(flags *pflag.FlagSet) { addFlags(flags, "listen-addr", "token", "tls-ca") }

// AddApproverFlags is like [AddClientFlags], for a command that only an approver may run.
func AddApproverFlags(flags *pflag.FlagSet) {
	addFlags(flags, "listen-addr", "token", "approver-token", "tls-ca")
}

// AddStorageFlags adds --config and the flags that say where a node keeps things.
func AddStorageFlags(flags *pflag.FlagSet) { addFlags(flags, "data-dir", "fs-root", "outbox-path") }

// IsFlag reports whether [AddFlags] adds a flag of this name.
func IsFlag(name string) bool {
	return name == configFlag || slices.ContainsFunc(new(Settings).definitions(), func(def definition) bool { return def.name == name })
}

func addFlags(flags *pflag.FlagSet, only ...string) {
	flags.Var(&flagText{kind: "path"}, configFlag, "settings file: YAML, JSON or TOML")
	defaults := Default()
	for _, def := range defaults.definitions() {
		if only != nil && !slices.Contains(only, def.name) {
			continue
		}
		flag := flags.VarPF(&flagText{text: def.value.String(), kind: def.value.kindName()}, def.name, "", def.usage)
		if flag.Value.Type() == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

// flagText keeps a flag as it was typed, so that Load checks all three sources
// in one way, and pflag never quotes a token in an error.
type flagText struct{ text, kind string }

func (f *flagText) String() string { return f.text }
func (f *flagText) Type() string   { return f.kind }

func (f *flagText) Set(text string) error {
	// A list grows when its flag is repeated, but not when a command sets it to what it is.
	if f.kind == listKind && f.text != "" && f.text != text {
		text = f.text + "," + text
	}
	f.text = text
	return nil
}
