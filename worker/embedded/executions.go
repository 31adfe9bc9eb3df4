package embedded

import (
	"context"
	"slices"

	"go.temporal.io/server/common/cache"
	"go.temporal.io/server/common/persistence"
)

// storeFactory gives the history service an executionStore.
type storeFactory struct {
	persistence.DataStoreFactory
	writer *writer
}

func (f storeFactory) NewExecutionStore() (persistence.ExecutionStore, error) {
	stock, err := f.DataStoreFactory.NewExecutionStore()
	return executionStore{stock, f.writer, cache.New(allTailsBytes, nil)}, err
}

// executionStore is Temporal's own store of workflows, with a quicker way for
// the writes and the read that every workflow task needs.
type executionStore struct {
	persistence.ExecutionStore
	writer *writer
	tails  cache.Cache // branch id to tail
}

func (s executionStore) CreateWorkflowExecution(ctx context.Context, request *persistence.InternalCreateWorkflowExecutionRequest) (response *persistence.InternalCreateWorkflowExecutionResponse, err error) {
	err = s.writer.Do(ctx, func(ctx context.Context, store persistence.ExecutionStore) (err error) {
		response, err = store.CreateWorkflowExecution(ctx, request)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.remember(request.NewWorkflowNewEvents, request.NewWorkflowSnapshot.NextEventID)
	return response, nil
}

func (s executionStore) UpdateWorkflowExecution(ctx context.Context, request *persistence.InternalUpdateWorkflowExecutionRequest) error {
	err := s.writer.Do(ctx, func(ctx context.Context, store persistence.ExecutionStore) error {
		return store.UpdateWorkflowExecution(ctx, request)
	})
	if err == nil {
		s.remember(request.UpdateWorkflowNewEvents, request.UpdateWorkflowMutation.NextEventID)
	}
	return err
}

func (s executionStore) ReadHistoryBranch(ctx context.Context, request *persistence.InternalReadHistoryBranchRequest) (*persistence.InternalReadHistoryBranchResponse, error) {
	if t, ok := s.tails.Get(request.BranchID).(tail); ok {
		if nodes, ok := t.read(request); ok {
			return &persistence.InternalReadHistoryBranchResponse{Nodes: nodes}, nil
		}
	}
	return s.ExecutionStore.ReadHistoryBranch(ctx, request)
}

// remember adds events that were just committed, up to nextEventID, to their tail.
func (s executionStore) remember(appended []*persistence.InternalAppendHistoryNodesRequest, nextEventID int64) {
	if len(appended) == 0 {
		return
	}
	branch := appended[0].BranchInfo.GetBranchId()
	nodes := make([]persistence.InternalHistoryNode, len(appended))
	for i, batch := range appended {
		if batch.BranchInfo.GetBranchId() != branch {
			return
		}
		nodes[i] = batch.Node
	}
	before, _ := s.tails.Get(branch).(tail)
	s.tails.Put(branch, before.extend(nodes, nextEventID))
}

const (
	allTailsBytes = 8 << 20
	tailBytes     = 64 << 10
	tailNodes     = 8
)

// tail is the newest part of a workflow's history, which its next task asks
// for. It holds every event from its first node up to nextEventID. Committed
// events never change, so a tail can fall behind but cannot be wrong.
type tail struct {
	nodes       []persistence.InternalHistoryNode
	nextEventID int64
}

func (t tail) extend(nodes []persistence.InternalHistoryNode, nextEventID int64) tail {
	if t.nextEventID == nodes[0].NodeID {
		nodes = slices.Concat(t.nodes, nodes)
	}
	t = tail{nodes, nextEventID}
	for len(t.nodes) > tailNodes || t.CacheSize() > tailBytes {
		t.nodes = slices.Delete(t.nodes, 0, 1)
	}
	return t
}

// read answers a request that fits one page and lies wholly within the tail.
func (t tail) read(request *persistence.InternalReadHistoryBranchRequest) ([]persistence.InternalHistoryNode, bool) {
	onePage := len(request.NextPageToken) == 0 && len(t.nodes) < request.PageSize
	within := len(t.nodes) > 0 && t.nodes[0].NodeID <= request.MinNodeID && request.MaxNodeID <= t.nextEventID
	if !onePage || !within || request.ReverseOrder || request.MetadataOnly {
		return nil, false
	}
	return slices.DeleteFunc(slices.Clone(t.nodes), func(node persistence.InternalHistoryNode) bool {
		return node.NodeID < request.MinNodeID || node.NodeID >= request.MaxNodeID
	}), true
}

// CacheSize implements [cache.SizeGetter].
func (t tail) CacheSize() int {
	size := 512 // the cache's own entry
	for _, node := range t.nodes {
		size += len(node.Events.GetData())
	}
	return size
}
