//go:build external

package browser

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// startWithTemporalUI returns a node with one transaction of each kind, named after its fate.
func startWithTemporalUI(t *testing.T) *nodetest.Node {
	airline := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			http.Error(w, "<b>No refunds</b> on this fare", http.StatusForbidden)
		}
	}))
	t.Cleanup(airline.Close)
	tools := filepath.Join(t.TempDir(), "tools.yaml")
	require.NoError(t, os.WriteFile(tools, []byte(strings.ReplaceAll(
		`tools: [{name: flight.book, do: {http: {url: "URL"}}, undo: {http: {method: DELETE, url: "URL"}}}]`, "URL", airline.URL)), 0o600))
	node := nodetest.New(t, "--ui-port=-1", "--tools-file", tools)
	node.Cluster = ""
	node.Restart()
	api := client.New(node.Address)
	t.Cleanup(func() { api.Close() })

	must := func(_ any, err error) { require.NoError(t, err) }
	for _, id := range []string{"kept", "dropped", "stuck", "waiting"} {
		must(api.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{
			TransactionId: id, AgentId: "travel-agent", Policy: &pb.RollbackPolicy{OnFailure: "report", Approval: id == "waiting"},
		}))
		steps := []*pb.Step{{ToolName: "kv.put", ArgumentsJson: `{"key": "` + id + `", "value": "12A"}`}}
		if id == "stuck" {
			steps = append(steps, &pb.Step{ToolName: "flight.book"}, &pb.Step{ToolName: "kv.put", ArgumentsJson: `{}`})
		}
		must(api.ExecuteSteps(t.Context(), &pb.ExecuteStepsRequest{TransactionId: id, StepId: 1, Steps: steps}))
		if id == "dropped" || id == "stuck" {
			must(api.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: id}))
		} else {
			must(api.CommitTransaction(t.Context(), &pb.CommitTransactionRequest{TransactionId: id}))
		}
	}
	return node
}

func TestTemporalsUIDoesNotMislead(t *testing.T) {
	node, b := startWithTemporalUI(t), Start(t)
	workflows := node.UIURL + "/namespaces/default/workflows"
	look := func(name string) {
		b.Screenshot("temporal-" + name + "-wide")
		b.Resize(Narrow)
		b.Eval(`[...document.querySelectorAll('iframe, tr, .cm-editor')].at(-1)?.scrollIntoView()`, nil)
		b.Screenshot("temporal-" + name + "-narrow")
		b.Resize(Wide)
	}

	nodetest.Await(t, "the list to catch up", func() bool {
		b.Open(workflows)
		shown := b.Await("travel-agent")
		return !slices.ContainsFunc([]string{"COMMITTED", "ROLLED_BACK", "NEEDS_ATTENTION", "AWAITING_APPROVAL"},
			func(status string) bool { return !strings.Contains(shown, status) })
	})
	look("list")

	b.Open(workflows + "/stuck")
	press(t, b, "Descending") // the oldest rows first, since the timeline draws only those in view
	awaitTrue(t, b, `document.querySelector('[aria-label="Event undo flight.book: Failed"]')`)
	b.Await("kv.put • step 1", "kv.put • step 3 failed")
	awaitFrame(t, b, "undo flight.book • step 2")
	look("timeline")
	press(t, b, "Event History")
	awaitTrue(t, b, `[...document.querySelectorAll('tr[class*=alpha-red]')].some(row => row.innerText.includes('its undo failed'))`)
	look("history")

	press(t, b, "User Metadata")
	awaitFrame(t, b, "NEEDS_ATTENTION")
	awaitFrame(t, b, "<b>No refunds</b>")
	awaitFrame(t, b, "agenttx resolve stuck")
	awaitTrue(t, b, `[...document.querySelectorAll('iframe')].some(frame => frame.contentDocument.querySelector('a[href="http://`+node.Address+`/transaction?id=stuck"]'))`)
	look("details")

	b.Open(workflows + "/waiting")
	press(t, b, "Queries")
	press(t, b, "Run Query")
	b.Await("AWAITING_APPROVAL", "12A")
	look("diff")
	press(t, b, "More Actions")
	awaitTrue(t, b, `document.querySelector('[data-testid=reset-button]').ariaDisabled == 'true'`)
	press(t, b, "Send a Signal")
	b.Click("//dialog[@open]//button[.//*[@id='signal-select']]")
	require.NotContains(t, b.Await("Runs a step", "Undoes everything", "cannot approve"), "agenttx.signals")
	look("signals")

	b.Open(workflows)
	press(t, b, "Batch")
	b.Await("No Batch Operations")
	look("batch")
	press(t, b, "Schedules")
	b.Await("No Schedules Found")
}

func awaitTrue(t *testing.T, b *Browser, expression string) {
	t.Helper()
	nodetest.Await(t, expression, func() (holds bool) {
		b.Eval("return Boolean("+expression+")", &holds)
		return holds
	})
}

// awaitFrame waits for a text in Markdown, which the UI puts in frames.
func awaitFrame(t *testing.T, b *Browser, text string) {
	t.Helper()
	awaitTrue(t, b, `[...document.querySelectorAll('iframe')].some(frame => frame.contentDocument?.body?.innerText.includes('`+text+`'))`)
}

// press clicks the control that is in sight, since the UI has a second one for phones.
func press(t *testing.T, b *Browser, label string) {
	t.Helper()
	awaitTrue(t, b, `[...document.querySelectorAll('a, button, [role=menuitem]')].some(control =>
		control.checkVisibility() && !control.disabled && control.innerText.trim().startsWith('`+label+`') && (control.click(), true))`)
}
