//go:build external

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

const shopTools = `
tools:
  - name: refund
    approval: {properties: {amount: {exclusiveMinimum: 100}}}
    do: {http: {url: "%[1]s/refund"}}
    undo: {http: {method: DELETE, url: "%[1]s/refund"}}
  - name: shred
    irreversible: true
    do: {http: {url: "%[1]s/shred"}}
channels:
  mail: {http: {url: "%[1]s/mail"}}
`

// shop is a node, the service that its tools call, and a person at its page.
type shop struct {
	*Browser
	t    *testing.T
	node *nodetest.Node
	api  *client.Client
	// refunds is how many stand, and mails how many were taken.
	refunds, mails atomic.Int32
	refuseMail     atomic.Bool
}

func openShop(t *testing.T, flags ...string) *shop {
	s := &shop{t: t}
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/mail" && s.refuseMail.Load():
			http.Error(w, "no such mailbox", http.StatusUnprocessableEntity)
			return
		case r.URL.Path == "/mail":
			s.mails.Add(1)
		case r.Method == http.MethodDelete:
			s.refunds.Add(-1)
		case r.URL.Path == "/refund":
			s.refunds.Add(1)
		}
		fmt.Fprint(w, `{"id": "r-1"}`)
	}))
	t.Cleanup(service.Close)
	tools := filepath.Join(t.TempDir(), "tools.yaml")
	require.NoError(t, os.WriteFile(tools, fmt.Appendf(nil, shopTools, service.URL), 0o600))
	for _, pattern := range []string{"*.html", "*.css"} {
		require.NoError(t, nodetest.DependOn(filepath.Join(nodetest.Root(), "worker"), pattern))
	}
	s.node = nodetest.Start(t, append(flags, "--tools-file", tools)...)
	s.api = client.New(s.node.Address, client.WithToken("for-agents"))
	t.Cleanup(func() { s.api.Close() })
	s.Browser = Start(t)
	return s
}

// work begins or resumes a transaction, and runs calls, each given as a tool and its arguments.
func (s *shop) work(id, goal string, calls ...string) {
	ctx := s.t.Context()
	begun, err := s.api.BeginTransaction(ctx, &pb.BeginTransactionRequest{TransactionId: id, AgentId: "support", Metadata: map[string]string{"goal": goal}})
	require.NoError(s.t, err)
	for step := begun.NextStepId; len(calls) > 0; calls = calls[2:] {
		reply, err := s.api.ExecuteStep(ctx, &pb.ExecuteStepRequest{TransactionId: id, StepId: step, ToolName: calls[0], ArgumentsJson: calls[1], OnFailure: "report"})
		require.NoError(s.t, err)
		step = reply.NextStepId
	}
}

func (s *shop) commit(id string) {
	_, err := s.api.CommitTransaction(s.t.Context(), &pb.CommitTransactionRequest{TransactionId: id})
	require.NoError(s.t, err)
}

func (s *shop) visit(id string) {
	s.Open("http://" + s.node.Address + "/transaction?id=" + url.QueryEscape(id))
}

// awaitStatus waits for the node, since the page does not reload by itself.
func (s *shop) awaitStatus(id, status string, undelivered int) {
	nodetest.Await(s.t, status, func() bool {
		story, err := s.api.InspectTransaction(s.t.Context(), &pb.InspectTransactionRequest{TransactionId: id})
		require.NoError(s.t, err)
		return story.Status == status && len(story.Undelivered) == undelivered
	})
}

func (s *shop) choose(label string) {
	s.t.Helper()
	s.Click(fmt.Sprintf(`//*[self::a or self::button or self::summary or self::label][normalize-space()=%q]`, label))
}

// tabTo moves the focus by keyboard to the control whose text is label.
func (s *shop) tabTo(label string) {
	s.t.Helper()
	for range 30 {
		s.Press(Tab)
		var focused string
		s.Eval(`const e = document.activeElement; return (e.labels?.[0] ?? e).innerText.trim()`, &focused)
		if focused == label {
			return
		}
	}
	s.t.Fatalf("Tab does not reach %q", label)
}

// see waits for a screen, and requires that it is styled, fits at each width and has loaded nothing.
func (s *shop) see(name string, texts ...string) string {
	s.t.Helper()
	shown := s.Await(texts...)
	for _, width := range []int{Narrow, Wide} {
		s.Resize(width)
		var got struct{ Width, Sheets, Loaded int }
		s.Eval(`return {width: document.documentElement.scrollWidth, sheets: document.styleSheets.length, loaded: performance.getEntriesByType("resource").length}`, &got)
		s.Screenshot(fmt.Sprintf("page-%s-%d", name, width))
		require.LessOrEqual(s.t, got.Width, width, name)
		require.Equal(s.t, []int{1, 0}, []int{got.Sheets, got.Loaded}, name)
	}
	return shown
}

func TestThePageRejectsApprovesAndRevertsARefund(t *testing.T) {
	s := openShop(t, "--token", "for-agents", "--approver-token", "for-people")
	s.Open("http://me:for-agents@" + s.node.Address)
	s.Open("http://" + s.node.Address)
	s.see("empty", "No transactions yet")
	s.work("setup", "Open order 1042", "kv.put", `{"key":"order/1042","value":{"state":"paid"}}`, "fs.write", `{"path":"ledger.txt","contents":"1041 paid\n1042 paid\n"}`)
	s.commit("setup")
	refund := func(amount int) {
		s.work("refund-1042", "Refund order 1042", "refund", fmt.Sprintf(`{"order":1042,"amount":%d}`, amount))
		s.commit("refund-1042")
	}
	s.work("refund-1042", "Refund order 1042", "kv.get", `{"key":"order/1402"}`, "kv.put", `{"key":"order/1042","value":{"state":"refunded"}}`,
		"fs.write", `{"path":"ledger.txt","contents":"1041 paid\n1042 refunded\n"}`, "effect.stage", `{"channel":"mail","payload":{"to":"ann@example.com","text":"Your refund is on its way."}}`)
	refund(900)
	s.work("later", "Answer a question about shipping", "kv.put", `{"key":"note","value":1}`)

	s.Open("http://" + s.node.Address)
	require.Regexp(t, `(?s)Waiting for a person.*Refund order.*Others.*shipping.*Open order`, s.see("list", "Awaiting approval"))
	s.tabTo("Refund order 1042")
	s.Press(Enter)
	s.see("waiting", `held "refund"`, `"amount":900`, "-1042 paid", "+1042 refunded", "ann@example.com")
	s.tabTo("Reason, for the agent")
	s.Press("Only 120 was paid." + Tab + "Ann" + Tab + "for-people" + Enter)
	require.NotContains(t, s.see("rejected", "Active", `rejected by the approver token, as "Ann"`, "Only 120 was paid."), `held "refund"`)

	refund(120)
	s.visit("refund-1042")
	s.work("refund-1042", "", "kv.put", `{"key":"unseen","value":1}`)
	s.commit("refund-1042")
	approve := func() {
		s.tabTo("Approver token")
		s.Press("for-people" + Enter)
	}
	approve()
	s.see("changed", "has changed since you saw it", `key "unseen"`)
	require.Zero(t, s.refunds.Load())
	approve()
	s.see("committed", "Committed", "approved by the approver token")
	require.Equal(t, []int32{1, 1}, []int32{s.refunds.Load(), s.mails.Load()})

	s.choose("Revert…")
	s.see("dry-run", "1 outside call", "it has been sent")
	require.EqualValues(t, 1, s.refunds.Load())
	s.choose("Leave those as they are, and take back the rest")
	s.Type(`//input[@type="password"]`, "for-people"+Enter)
	require.NotContains(t, s.see("reverted", "It was reverted later"), "Revert…")
	require.Zero(t, s.refunds.Load())
	s.choose("See the revert")
	s.see("revert", "This is a revert")
	s.choose("transaction refund-1042")
	s.Await("It was reverted later")

	s.work("edit", "Edit the ledger", "fs.write", `{"path":"ledger.txt","contents":"new\n"}`)
	s.commit("edit")
	s.visit("setup")
	s.choose("Revert…")
	s.see("conflict", "It cannot be reverted", `file "ledger.txt"`)
	s.visit("absent")
	s.see("absent", `no transaction "absent"`)
}

func TestThePageRollsBackAndSettlesWhatIsLeft(t *testing.T) {
	s := openShop(t)
	s.work("tidy", "Tidy the archive", "shred", `{"box":7}`, "fs.write", `{"path":"index.txt","contents":"ours\n"}`)
	file := filepath.Join(s.node.Workspace(), "index.txt")
	require.NoError(t, os.WriteFile(file, []byte("theirs\n"), 0o600))
	s.visit("tidy")
	s.choose("Roll back…")
	s.see("roll-back", "This ends the transaction")
	s.choose("Roll back everything")
	s.see("residue", "It is not fully undone", "Needs attention", "shred", "changed from outside")
	s.choose("Resolve: I have put step 1 right")
	require.NotContains(t, s.Await("left to a person"), "put step 1 right")
	require.FileExists(t, file)
	s.choose("Undo it anyway, and lose the later change")
	s.awaitStatus("tidy", "ROLLED_BACK", 0)
	s.visit("tidy")
	s.see("rolled-back", "Rolled back")
	require.NoFileExists(t, file)

	s.refuseMail.Store(true)
	s.work("news", "Send the news", "effect.stage", `{"channel":"mail","payload":{"to":"ann"}}`, "effect.stage", `{"channel":"mail","payload":{"to":"bob"}}`)
	s.commit("news")
	s.Open("http://" + s.node.Address)
	s.Await("Waiting for a person", "1 parked")
	s.choose("Send the news")
	s.see("parked", "no such mailbox")
	s.choose("Give up step 2")
	s.Await("Dropped by a person")
	s.refuseMail.Store(false)
	s.choose("Send step 1 again")
	s.awaitStatus("news", "COMMITTED", 0)
	require.EqualValues(t, 1, s.mails.Load())
}

func TestThePageKeepsAnAgentsTextAsText(t *testing.T) {
	s := openShop(t)
	const markup, id = `</title></textarea>"><i id=planted>`, `a/b?c=d&e#"<i> f`
	s.work(id, markup+"\u202e\x1b", "kv.put", fmt.Sprintf(`{"key":%q,"value":"pay \u202e001 %0300d"}`, markup, 0), markup, `{}`,
		"fs.write", fmt.Sprintf(`{"path":"a.html","contents":%q}`, markup+"\r\u200b\n"))
	check := func(name string, texts ...string) {
		shown := s.see(name, append(texts, markup+`\u202e\u001b`)...)
		require.NotRegexp(t, "[\u202e\u200b\x1b\r]", shown)
		var planted int
		s.Eval(`return document.querySelectorAll("i").length`, &planted)
		require.Zero(t, planted)
	}
	s.Open("http://" + s.node.Address)
	check("odd-list")
	s.Click(`//li//a`)
	check("odd", "Transaction "+id, `pay \u202e001`, "+"+markup+`\u000d\u200b`)
}

func TestThePageLinksToTheWorkflow(t *testing.T) {
	const id = "orders/7 b"
	s := openShop(t, "--ui-port=-1")
	s.work(id, "")
	// The UI finds the latest run in its list, which trails a little.
	nodetest.Await(t, "Temporal to list it", func() bool {
		s.Open(s.node.UIURL + "/api/v1/namespaces/default/workflows")
		return strings.Contains(s.Await(), id)
	})
	s.visit(id)
	s.choose("its workflow in Temporal")
	s.Await(id, "Run ID", "Event History")
}
