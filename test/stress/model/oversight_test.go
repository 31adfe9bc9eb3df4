package model

import (
	"cmp"
	"maps"
	"strings"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// change is a key's value before and after a commit.
type change struct{ before, after string }

// finished is a committed transaction that may be taken back.
type finished struct {
	id       string
	changes  map[string]change
	revertID string
}

func changesBetween(before, after data) map[string]change {
	changes := map[string]change{}
	for key := range before.with(after) {
		if before[key] != after[key] {
			changes[key] = change{before[key], after[key]}
		}
	}
	return changes
}

func (d data) hasOrphan() bool {
	for key, parent := range d {
		if strings.HasPrefix(key, "children/") && d["parents/"+parent] == "" {
			return true
		}
	}
	return false
}

// diff is the node's, in the model's terms.
func (d *driver) diff(id string) (digest string, changes map[string]change) {
	reply, err := d.node.API.DiffTransaction(d.t.Context(), &pb.DiffTransactionRequest{TransactionId: id})
	require.NoError(d.t, err)
	changes = map[string]change{}
	for _, c := range reply.Changes {
		before, after := gjson.Parse(c.GetBefore()), gjson.Parse(c.GetAfter())
		if c.Kind == "key" {
			changes["kv/"+c.Name] = change{before.String(), after.String()}
		} else {
			changes[c.Name] = change{before.Get("value").String(), after.Get("value").String()}
		}
	}
	return reply.Digest, changes
}

// awaitApproval takes in a commit that has been left to a person, who sees what the model would commit.
func (d *driver) awaitApproval(tx *transaction) {
	require.False(d.t, d.overtaken(tx.steps, operation.uses), "a person was asked about a conflict, after %v", tx.steps)
	tx.digest, tx.shown = d.diff(tx.ID)
	require.Equal(d.t, changesBetween(d.committed, d.seenBy(tx.steps)), tx.shown, "after %v", tx.steps)
}

// approve names the diff that was last seen, whatever has happened since.
func (d *driver) approve(tx *transaction) {
	digest := tx.digest
	tx.digest = ""
	now, _ := d.diff(tx.ID)
	reply, err := d.node.API.ApproveTransaction(d.t.Context(), &pb.ApproveTransactionRequest{TransactionId: tx.ID, Digest: digest})
	if connect.CodeOf(err) == connect.CodeFailedPrecondition {
		d.counts["void approvals"]++
		require.True(d.t, now != digest || tx.disturbed, "a needless refusal: %v", err)
		return
	}
	require.NoError(d.t, err)
	if !reply.Committed {
		d.counts["approvals that met a conflict"]++
		require.True(d.t, d.overtaken(tx.steps, operation.mayUse), "it went back needlessly: %s", reply.Message)
		d.rollback(tx, 0)
		return
	}
	d.counts["approvals"]++
	require.Equal(d.t, tx.shown, changesBetween(d.committed, d.seenBy(tx.steps)), "what was approved is not what was committed")
	d.ended(tx, nil)
}

// revert takes back one of the latest commits, unless later ones are in the way.
func (d *driver) revert() {
	if len(d.finished) == 0 {
		return
	}
	of := d.finished[max(0, len(d.finished)-1-d.random.IntN(8))]
	back, blocked := data{}, false
	for key, change := range of.changes {
		back[key], blocked = change.before, blocked || d.committed[key] != change.after
	}
	blocked = blocked || d.committed.with(back).hasOrphan()
	reply, err := d.node.API.RevertTransaction(d.t.Context(), &pb.RevertTransactionRequest{TransactionId: of.id})
	require.NoError(d.t, err)
	switch {
	case of.revertID != "":
		require.Equal(d.t, of.revertID, reply.RevertId, "it was reverted twice")
	case blocked:
		d.counts["refused reverts"]++
		require.True(d.t, !reply.Reverted && len(reply.Conflicts) > 0, "%v went back over %v", of.changes, d.committed)
	default:
		d.counts["reverts"]++
		require.True(d.t, reply.Reverted, "%v over %v: %v", of.changes, d.committed, cmp.Or(strings.Join(reply.Conflicts, "; "), reply.Message))
		of.revertID, d.committed, d.history = reply.RevertId, d.committed.with(back), append(d.history, maps.Clone(back))
	}
}
