package site_test

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/worker/internal/gateway"
	"github.com/agenttx-go/agenttx/worker/internal/site"
)

const token, approverToken = "for-agents", "for-people"

type node struct {
	t       *testing.T
	address string
	api     *client.Client
}

func start(t *testing.T, flags ...string) node {
	address := nodetest.Start(t, flags...).Address
	api := client.New(address, client.WithToken(token))
	t.Cleanup(func() { api.Close() })
	return node{t, address, api}
}

// begin writes so many keys, and asks for approval if the agent is "asker".
func (n node) begin(id, agent string, keys int) {
	ctx, asks := n.t.Context(), agent == "asker"
	_, err := n.api.BeginTransaction(ctx, &pb.BeginTransactionRequest{TransactionId: id, AgentId: agent, Policy: &pb.RollbackPolicy{Approval: asks}})
	require.NoError(n.t, err)
	batch := &pb.ExecuteStepsRequest{TransactionId: id, StepId: 1}
	for i := range keys {
		batch.Steps = append(batch.Steps, &pb.Step{ToolName: "kv.put", ArgumentsJson: fmt.Sprintf(`{"key":"%s-%d","value":1}`, id, i+1)})
	}
	_, err = n.api.ExecuteSteps(ctx, batch)
	require.NoError(n.t, err)
	if asks {
		_, err = n.api.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: id})
		require.NoError(n.t, err)
	}
}

func (n node) diff(id string) *pb.DiffTransactionResponse {
	diff, err := n.api.DiffTransaction(n.t.Context(), &pb.DiffTransactionRequest{TransactionId: id})
	require.NoError(n.t, err)
	return diff
}

type change func(*http.Request)

func password(sent string) change      { return func(r *http.Request) { r.SetBasicAuth("anybody", sent) } }
func header(name, value string) change { return func(r *http.Request) { r.Header.Set(name, value) } }

// want gets a page, or posts a form to it, follows a redirect, and requires a status.
func (n node) want(code int, path string, form url.Values, changes ...change) (string, http.Header) {
	n.t.Helper()
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, "http://"+n.address+path, strings.NewReader(form.Encode()))
	require.NoError(n.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, change := range changes {
		change(request)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(n.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(n.t, err)
	require.Equal(n.t, code, response.StatusCode, "%s", body)
	return string(body), response.Header
}

func (n node) get(path string) string {
	n.t.Helper()
	page, _ := n.want(http.StatusOK, path, nil)
	return page
}

func (n node) linkIn(page, text string) string {
	n.t.Helper()
	found := regexp.MustCompile(`href="([^"#]*)[^"]*">` + text).FindStringSubmatch(page)
	require.NotNil(n.t, found, "no link %q in %s", text, page)
	return html.UnescapeString(found[1])
}

func TestTokensRuleThePageAsTheyRuleTheAPI(t *testing.T) {
	n := start(t, "--token", token, "--approver-token", approverToken)
	n.begin("t", "asker", 1)
	here, agent := site.PathOf("t"), password(token)
	for _, path := range []string{"/", here} {
		for _, wrong := range []change{password(""), password("guess"), header("Authorization", "")} {
			page, headers := n.want(http.StatusUnauthorized, path, nil, wrong)
			require.Contains(t, headers.Get("WWW-Authenticate"), "Basic ")
			require.NotContains(t, page, "asker")
		}
		for _, right := range []change{agent, password(approverToken), header("Authorization", "Bearer "+token)} {
			page, _ := n.want(http.StatusOK, path, nil, right)
			require.Contains(t, page, "asker")
		}
	}
	for _, path := range []string{"/metrics", "/mcp", "/agenttx.v1.AgentTxService/ListTransactions"} {
		n.want(http.StatusUnauthorized, path, nil, agent)
	}
	n.want(http.StatusUnauthorized, here, url.Values{"action": {"rollback"}})

	form := func(action, sent string) url.Values {
		return url.Values{"action": {action}, "digest": {n.diff("t").Digest}, "reason": {"my reason"}, "token": {sent}}
	}
	for _, action := range []string{"approve", "reject"} {
		for _, wrong := range []string{"", token} {
			page, _ := n.want(http.StatusForbidden, here, form(action, wrong), agent)
			require.Contains(t, page, `type="password"`)
			require.Contains(t, page, "my reason")
			require.NotContains(t, page, token)
		}
	}
	require.Equal(t, "AWAITING_APPROVAL", n.diff("t").Status)
	page, _ := n.want(http.StatusOK, here, form("approve", approverToken), agent)
	require.Contains(t, page, "approved by the approver token")

	page, _ = n.want(http.StatusOK, here, form("check-revert", ""), agent)
	require.Contains(t, page, `type="password"`)
	n.want(http.StatusForbidden, here, form("revert", token), agent)
	page, _ = n.want(http.StatusOK, here, form("revert", approverToken), agent)
	require.Contains(t, page, "See the revert")
}

func TestAConnectionOfNoKnownUserIsRefused(t *testing.T) {
	for approver, code := range map[string]int{"": http.StatusForbidden, approverToken: http.StatusUnauthorized} {
		access, request, reply := gateway.Access{ApproverToken: approver}, httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		if access.Check(request.Context(), "") == nil {
			code = http.StatusNotFound // this system never tells the user, so the API admits all
		}
		site.Admit(access, http.NotFoundHandler()).ServeHTTP(reply, request)
		require.Equal(t, code, reply.Code)
	}
}

func TestOtherSitesAndBadInputChangeNothing(t *testing.T) {
	n := start(t)
	n.begin("t", "asker", 1)
	here, rollBack := site.PathOf("t"), url.Values{"action": {"rollback"}}
	for _, foreign := range []change{
		header("Sec-Fetch-Site", "cross-site"), header("Sec-Fetch-Site", "same-site"),
		header("Origin", "http://localhost:1"), header("Origin", "null"),
		func(r *http.Request) { r.Host = "other.example" },
	} {
		n.want(http.StatusForbidden, here, rollBack, foreign)
	}
	n.want(http.StatusForbidden, "/", nil, func(r *http.Request) { r.Host = "other.example" })
	// A link in a chat comes from another site.
	_, headers := n.want(http.StatusOK, here+"&action=rollback", nil, header("Sec-Fetch-Site", "cross-site"))
	require.Regexp(t, `^default-src 'none';.*frame-ancestors 'none'`, headers.Get("Content-Security-Policy"))

	n.want(http.StatusNotFound, site.PathOf("absent"), nil)
	for _, path := range []string{"/transaction", "/?status=odd", "/?page=x", here + "&story=x"} {
		n.want(http.StatusBadRequest, path, nil)
	}
	for _, form := range []url.Values{
		{"action": {"odd"}}, {"action": {"approve"}}, {"action": {"reject"}, "reason": {" "}}, {"action": {"resolve"}},
		{"action": {"rollback"}, "reason": {strings.Repeat("x", 2<<20)}},
	} {
		n.want(http.StatusBadRequest, here, form)
	}
	page, _ := n.want(http.StatusConflict, here, url.Values{"action": {"approve"}, "digest": {"0123"}})
	require.Contains(t, page, "has changed since you saw it")
	require.Equal(t, "AWAITING_APPROVAL", n.diff("t").Status)
}

func TestListsChangesAndStoriesComeInPages(t *testing.T) {
	n := start(t)
	n.begin("oldest", "asker", 101)
	for i := range 51 {
		n.begin(fmt.Sprintf("plain-%02d", i), "other", 1)
	}
	first := n.get("/")
	require.Regexp(t, `(?s)Waiting for a person.*>oldest<.*Others.*>plain-50<.*>plain-01<`, first)
	require.NotContains(t, first, "plain-00")
	require.Contains(t, n.get(n.linkIn(first, "Older")), "plain-00")
	require.NotContains(t, n.get("/?agent=asker"), "plain-")
	require.NotContains(t, n.get("/?status=AWAITING_APPROVAL"), "plain-")
	require.NotContains(t, n.get(n.linkIn(n.get("/?agent=other"), "Older")), "oldest")

	page := n.get(n.linkIn(first, "<bdi>oldest"))
	require.Contains(t, page, "101 keys.")
	require.Contains(t, page, "only some of the changes")
	require.NotContains(t, page, "oldest-101")
	require.NotContains(t, page, "Temporal", "this node has no web UI")
	require.Contains(t, n.get(n.linkIn(page, "Next steps")), "step 101  kv.put")
	next := n.linkIn(page, "Next changes")
	require.Contains(t, n.get(next), "(step 101): created")

	_, err := n.api.ExecuteStep(t.Context(), &pb.ExecuteStepRequest{TransactionId: "oldest", StepId: 102, ToolName: "kv.put", ArgumentsJson: `{"key":"late","value":1}`})
	require.NoError(t, err)
	_, err = n.api.CommitTransaction(t.Context(), &pb.CommitTransactionRequest{TransactionId: "oldest"})
	require.NoError(t, err)
	stale := n.get(next)
	require.Contains(t, stale, "changed since the first page")
	require.NotContains(t, stale, `value="approve"`)
}
