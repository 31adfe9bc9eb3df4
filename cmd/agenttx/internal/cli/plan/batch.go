package plan

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// batchTime is about how long a batch should take. The node finishes a batch
// whatever becomes of the sender, so this is how soon Ctrl-C takes effect.
const batchTime = time.Second

// pace holds, for each tool that has run, how many of its steps fit in a batch.
type pace map[string]int

// next takes a batch from the start of steps. It has at least one.
func (p pace) next(steps []txn.Step) (batch []*pb.Step) {
	const envelope, framing = 1 << 10, 8
	room, taken := txn.MaxRequestBytes-envelope, map[string]int{}
	for _, step := range steps[:min(len(steps), txn.MaxBatchSteps)] {
		sent := &pb.Step{ToolName: step.Tool, ArgumentsJson: string(step.Arguments), RawContext: step.Context, OnFailure: step.OnFailure, Literal: step.Literal}
		room -= proto.Size(sent) + framing
		if room < 0 || taken[step.Tool] >= max(p[step.Tool], 1) {
			break
		}
		batch = append(batch, sent)
		taken[step.Tool]++
	}
	return batch
}

// learn notes how long a batch took. Any one of its tools may have taken all of that.
func (p pace) learn(batch []*pb.Step, took time.Duration) {
	counts := map[string]int{}
	for _, step := range batch {
		counts[step.ToolName]++
	}
	for tool, count := range counts {
		p[tool] = int(time.Duration(count) * batchTime / max(took, time.Millisecond))
	}
}
