package observe

import (
	"context"
	"log/slog"
	"time"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// otherTool is the label of a tool that is not the node's own.
const otherTool = "(other)"

// Began implements [session.Observer].
func (o *Observer) Began(header *record.Header) {
	o.begun.Inc()
	o.logger.Debug("transaction begun", "transaction_id", header.Id, "agent_id", header.AgentId)
}

// Stepped implements [session.Observer].
func (o *Observer) Stepped(id string, entry *record.Entry, took time.Duration) {
	tool, label := entry.Call.Tool, otherTool
	if o.tools[tool] {
		label = tool
	}
	o.stepTime.WithLabelValues(label).Observe(took.Seconds())
	if failure := entry.Failure; failure != nil {
		o.steps.WithLabelValues(label, "failed").Inc()
		o.failures.WithLabelValues(failure.Category).Inc()
		o.logger.Info("step failed", "transaction_id", id, "step_id", entry.Step, "tool", tool, "category", failure.Category, "hint", failure.Hint)
		return
	}
	o.steps.WithLabelValues(label, "ok").Inc()
	if o.logger.Enabled(context.Background(), slog.LevelDebug) {
		o.logger.Debug("step done", "transaction_id", id, "step_id", entry.Step, "tool", tool)
	}
}

// Moved implements [session.Observer].
func (o *Observer) Moved(id string, move txn.Move) {
	o.decisions.WithLabelValues(string(move.Strategy)).Inc()
	// The line about its end tells of a transaction that is undone whole.
	if move.Outcome == "" && move.Strategy != txn.None {
		o.logger.Info("going back", "transaction_id", id, "strategy", move.Strategy, "to_step", move.To, "reason", move.Reason)
	}
}

// Finished implements [session.Observer].
func (o *Observer) Finished(operation string, took time.Duration, undos uint32) {
	o.undos.Add(float64(undos))
	o.activityTime.WithLabelValues(operation).Observe(took.Seconds())
}

// Ended implements [session.Observer].
func (o *Observer) Ended(header *record.Header) {
	o.ended.WithLabelValues(header.Outcome).Inc()
	facts := []any{"transaction_id", header.Id, "agent_id", header.AgentId, "outcome", header.Outcome, "duration_ms", header.ClosedUnixMilli - header.BeganUnixMilli}
	if header.Outcome == txn.Committed {
		facts = append(facts, "steps", header.StepsCommitted, "effects", header.Delivered)
	} else {
		facts = append(facts, "reason", header.Reason)
	}
	o.logger.Info("transaction ended", facts...)
}

var _ session.Observer = (*Observer)(nil)
