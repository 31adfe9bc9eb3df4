package worker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/steady"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/worker/internal/cluster"
)

// claimQueue makes sure that the store, the cluster and the task queue belong together.
func (n *Node) claimQueue(ctx context.Context) error {
	was, err := n.store.Home()
	if err != nil {
		return err
	}
	here, err := n.findHome(ctx)
	if err != nil {
		return err
	}
	var open []string
	err = n.store.Each(true, 0, func(tx *store.Tx) bool {
		open = append(open, tx.Header.Id)
		steady.Resume(time.UnixMilli(tx.Header.ActiveUnixMilli))
		return true
	})
	if err != nil {
		return err
	}
	if len(open) > 0 && strands(was, here) {
		return fmt.Errorf("the data folder has open transactions (%d, such as %q) whose workflows are on %s, and this is %s: "+
			"start the node there until they have ended or, if that cluster is lost, run agenttx backup and then agenttx restore --new-cluster",
			len(open), open[0], describeHome(was), describeHome(here))
	}

	latest, err := cluster.Find(ctx, n.temporal, here.TaskQueue)
	if err != nil {
		return fmt.Errorf("look for another node on task queue %q: %w", here.TaskQueue, err)
	}
	if latest.Store == "" { // a longer name that has been claimed has worked on this cluster
		if err := txn.CheckSize("--task-queue", len(here.TaskQueue), txn.MaxTaskQueueBytes); err != nil {
			return err
		}
	}
	// An embedded server's own node cannot be running anywhere else.
	ownServer := latest.Embedded && n.settings.Embedded()
	if latest.Store != n.store.ID() || latest.Starts > was.Starts {
		if latest.Held && !ownServer {
			return n.queueTaken(latest)
		}
		if err := n.cutLoose(ctx, open); err != nil {
			return err
		}
	}

	host, _ := os.Hostname() // only for people to read
	here.Starts = max(was.Starts, latest.Starts) + 1
	n.claim = cluster.Claim{
		Store: n.store.ID(), Starts: here.Starts, Held: true, Embedded: n.settings.Embedded(),
		Host: host, DataDir: n.settings.DataDir, Address: n.advertisedAddress(host),
	}
	return n.settle(ctx, here, latest.Held)
}

// strands reports whether starting here would leave a store's workflows behind.
func strands(was, here store.Home) bool {
	if was.NamespaceID == here.NamespaceID {
		return was.TaskQueue != here.TaskQueue
	}
	return was.NamespaceID != "" && !was.Lost
}

func (n *Node) findHome(ctx context.Context) (home store.Home, err error) {
	home.TaskQueue, home.Place = n.settings.TaskQueue, fmt.Sprintf("namespace %q at %s", n.settings.Namespace, n.temporalAddress)
	if n.settings.Embedded() {
		home.Place = fmt.Sprintf("namespace %q of the embedded server", n.settings.Namespace)
	}
	home.NamespaceID, err = cluster.NamespaceID(ctx, n.temporal, n.settings.Namespace)
	return home, err
}

func describeHome(home store.Home) string {
	return fmt.Sprintf("task queue %q in %s (namespace id %s)", home.TaskQueue, home.Place, home.NamespaceID)
}

// settle writes the store before the claim, so that a crash between them does not make the store look old.
func (n *Node) settle(ctx context.Context, home store.Home, replace bool) error {
	err := n.store.SetHome(home)
	if err == nil {
		err = cluster.Stake(ctx, n.temporal, home.TaskQueue, n.claim, replace)
	}
	if err != nil {
		return fmt.Errorf("claim task queue %q: %w", home.TaskQueue, err)
	}
	return nil
}

func (n *Node) advertisedAddress(hostname string) string {
	host, port, _ := net.SplitHostPort(n.Address())
	if net.ParseIP(host).IsUnspecified() {
		host = hostname
	}
	address := net.JoinHostPort(host, port)
	if n.settings.TLSCert != "" {
		address = "https://" + address
	}
	return cmp.Or(n.settings.AdvertiseAddr, address)
}

func (n *Node) queueTaken(by cluster.Claim) error {
	queue := n.settings.TaskQueue
	free := fmt.Sprintf("free the queue with: temporal workflow terminate --namespace %q --workflow-id %q", n.settings.Namespace, cluster.ClaimID(queue))
	if by.Store == n.store.ID() {
		return fmt.Errorf("task queue %q belongs to a newer copy of this data folder, %s: use that one or, if it is gone for good, %s", queue, by, free)
	}
	return fmt.Errorf("task queue %q belongs to another node, %s: give this one its own with --task-queue or, if that store is gone for good, %s", queue, by, free)
}

// keepClaim claims the queue again if it was freed under a running node, and
// fails the node if another has taken it. Its error means that Temporal did not answer.
func (n *Node) keepClaim(ctx context.Context) error {
	latest, err := cluster.Find(ctx, n.temporal, n.settings.TaskQueue)
	if err != nil || latest == n.claim {
		return err
	}
	if latest.Held {
		n.fail(n.queueTaken(latest))
		return nil
	}
	n.logger.Warn("claiming the task queue again, since this node still runs", "task_queue", n.settings.TaskQueue)
	home, err := n.findHome(ctx)
	if err != nil {
		return err
	}
	home.Starts = n.claim.Starts
	return n.settle(ctx, home, false)
}

// cutLoose ends the open transactions of a store that the cluster has moved on
// from. Any of them may have committed since, so what it did outside is left to
// a person. The janitor rolls back the rest.
func (n *Node) cutLoose(ctx context.Context, open []string) error {
	for _, id := range open {
		n.logger.Warn("ending a transaction whose workflow no longer agrees with this store", "transaction_id", id)
		if err := session.LeaveToPerson(n.store, id); err != nil {
			return err
		}
		latest, err := n.janitor.describe(id, "")
		if latest.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING && latest.GetTaskQueue() == n.settings.TaskQueue {
			err = n.temporal.TerminateWorkflow(ctx, id, latest.GetExecution().GetRunId(), "its node's store was replaced by an older copy")
		}
		if err != nil {
			return fmt.Errorf("end the workflow of transaction %q: %w", id, err)
		}
	}
	return nil
}
