package client

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	maxRecentCalls = 4096
	maxRecentBytes = 1 << 20
)

// recent remembers the latest calls that have run. A call comes again until its
// report is taken, and for a moment after that: in a slow reply, or from a node
// that died before it had stored the report. The zero value is ready.
type recent struct {
	// ids are oldest first. The reports on the first shed of them are nil, to save memory.
	ids     []string
	shed    int
	reports map[string]*pb.ReportCallRequest
	bytes   int
}

// add keeps a report, however large, at least until the next. It is nil for a call that was stopped.
func (r *recent) add(id string, report *pb.ReportCallRequest) {
	if r.reports == nil {
		r.reports = map[string]*pb.ReportCallRequest{}
	}
	r.bytes += proto.Size(report)
	for r.shed < len(r.ids) && (r.bytes > maxRecentBytes || len(r.ids)-r.shed == maxRecentCalls) {
		oldest := r.ids[r.shed]
		r.bytes -= proto.Size(r.reports[oldest])
		r.reports[oldest] = nil
		r.shed++
	}
	if len(r.ids) == maxRecentCalls {
		delete(r.reports, r.ids[0])
		r.ids, r.shed = r.ids[1:], r.shed-1
	}
	r.ids, r.reports[id] = append(r.ids, id), report
}
