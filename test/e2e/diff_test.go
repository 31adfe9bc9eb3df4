package e2e

import (
	"fmt"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/difftext"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (x *tx) diff() *pb.DiffTransactionResponse {
	x.t.Helper()
	diff, err := x.api.DiffTransaction(x.t.Context(), &pb.DiffTransactionRequest{TransactionId: x.id})
	require.NoError(x.t, err)
	return diff
}

func (x *tx) diffText() string {
	var lines []string
	for _, change := range x.diff().Changes {
		lines = append(append(lines, difftext.Heading(change)), difftext.Lines(change)...)
	}
	return strings.Join(lines, "\n")
}

func TestADiffHasTheNetChangesBeforeAndAfterTheCommit(t *testing.T) {
	w := private(t)
	s := w.service(t).on("do", reply(200, `{"id":"b-1"}`))
	w.commitSteps(t, put("price", 10), put("same", 1), put("old", 1), write("a.txt", "one\ntwo\n"), call("record.insert", obj{"table": "customers", "id": "c-1"}))
	x := w.begin(t)
	x.ok(put("price", 11), put("same", 2), put("same", 1), put("temporary", 1), call("kv.delete", obj{"key": "temporary"}), call("kv.delete", obj{"key": "old"}),
		write("a.txt", "one\n2\n"), call("fs.edit", obj{"path": "a.txt", "old": "2", "new": "three"}), call("record.insert", obj{"table": "invoices", "id": "inv-1", "fields": obj{"customer_id": "c-1"}}),
		s.call("book", 1), stage("mail", obj{"booking": "${steps.10.id}"}), put("price", 12), call("kv.add", obj{"key": "n", "amount": 2}), put("undone", 1))
	x.rollback(14)
	want := fmt.Sprintf(`key "old" (step 6): deleted
- 1
file "a.txt" (step 8): changed
--- a/a.txt
+++ b/a.txt
@@ -1,2 +1,2 @@
 one
-two
+three
record "invoices/inv-1" (step 9): created
+ {"id":"inv-1","customer_id":"c-1"}
call "book" (step 10): done, and can be undone
  with: {"at":%q,"id":1}
  result: {"id":"b-1"}
effect "mail" (step 11): leaves after the commit
  with: {"booking":"b-1"}
key "price" (step 12): changed
- 10
+ 12
key "n" (step 13): added to
  amount: 2`, s.name)
	require.Equal(t, want, x.diffText())
	before := x.diff()
	require.Equal(t, "1 outside call, 1 effect, 1 file, 1 record, 3 keys.", difftext.Summary(before))
	x.ok(get("price"))
	x.commit()
	w.commitSteps(t, put("price", 99))
	require.Equal(t, strings.Replace(want, "leaves after the commit", "sent", 1), x.diffText())
	require.Equal(t, before.Digest, x.diff().Digest)
}

func TestADiffsPagesJoinUpOrAreRefused(t *testing.T) {
	w := shared(t)
	x, u := w.begin(t), unique()
	for n := range 5 {
		x.ok(put(fmt.Sprint(u, n), strings.Repeat("v", 300*kib)), get(fmt.Sprint(u, n)))
	}
	request, seen := &pb.DiffTransactionRequest{TransactionId: x.id, PageSize: 2}, 0
	for {
		page, err := w.api.DiffTransaction(t.Context(), request)
		require.NoError(t, err)
		for _, change := range page.Changes {
			require.Equal(t, []any{fmt.Sprint(u, seen), uint64(44*kib + 2)}, []any{change.Name, change.OmittedBytes})
			seen++
		}
		if page.NextPageToken == "" {
			break
		}
		request.PageToken = page.NextPageToken
	}
	require.Equal(t, 5, seen)
	x.ok(put(u, 1))
	requireCode(t, connect.CodeFailedPrecondition, errorOf(w.api.DiffTransaction(t.Context(), request)), "start again")
}
