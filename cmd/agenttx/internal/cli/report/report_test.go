package report

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func storyOf(steps uint32, change func(*pb.StepRecord)) *pb.InspectTransactionResponse {
	story := &pb.InspectTransactionResponse{}
	for n := uint32(1); n <= steps; n++ {
		step := &pb.StepRecord{Sequence: n, StepId: n, ToolName: "t", State: "UNDONE", Undo: &pb.Undo{State: "DONE"}}
		change(step)
		story.Steps = append(story.Steps, step)
	}
	return story
}

func TestALongStoryKeepsWhatMatters(t *testing.T) {
	story := storyOf(100_000, func(step *pb.StepRecord) {
		switch step.StepId {
		case 70_000:
			step.Undo = &pb.Undo{State: "RESIDUE", Error: "the hotel is down"}
		case 100_000:
			step.State, step.Failure = "FAILED", &pb.Failure{CauseStep: 500, Why: "its id"}
		}
	})
	text := Story(story, View{}).String()
	require.Regexp(t, `(?s)… steps 4 to 496  undone.*step 500  t  undone.*… steps 504 to 69996.*step 70000  t  not undone.*hotel is down.*step 500: its id.*abridged`, text)
	require.Less(t, strings.Count(text, "\n"), 70)
	require.Equal(t, 100_000, strings.Count(Story(story, View{All: true}).String(), "─ step "))
}

func TestManyFailuresAreCounted(t *testing.T) {
	text := Story(storyOf(1075, func(step *pb.StepRecord) { step.Failure = &pb.Failure{} }), View{}).String()
	require.Contains(t, text, "… more steps, with 1000 failures")
	require.Equal(t, 75, strings.Count(text, "─ step "))
}
