package site

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/agenttx-go/agenttx/internal/loopback"
	"github.com/agenttx-go/agenttx/internal/storytext"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	storyPageSize = 100
	diffPageSize  = 100
)

type transactionPage struct {
	*pb.InspectTransactionResponse
	// Diff is nil if there is none to show, and DiffProblem may then say why.
	Diff        *pb.DiffTransactionResponse
	DiffProblem string
	// These two are the query's page tokens.
	StoryPage, DiffPage string

	Notice string
	// Typed is the form that was refused, so that nobody has to type a reason twice.
	Typed            url.Values
	HasApproverToken bool
	Workflow         string
}

// transaction shows one transaction, under what went wrong with a form, if anything did.
func (s *site) transaction(w http.ResponseWriter, r *http.Request, failure error) {
	query, code := r.URL.Query(), http.StatusOK
	id := query.Get("id")
	page := &transactionPage{StoryPage: query.Get("story"), DiffPage: query.Get("diff"), Typed: r.PostForm, HasApproverToken: s.HasApproverToken}
	if failure != nil {
		page.Notice, code = message(failure), httpStatus(failure)
	}
	var err error
	page.InspectTransactionResponse, err = s.API.InspectTransaction(r.Context(), &pb.InspectTransactionRequest{TransactionId: id, PageSize: storyPageSize, PageToken: page.StoryPage})
	if err != nil {
		showProblem(w, httpStatus(err), cmp.Or(failure, err))
		return
	}
	if !page.DetailsRemoved {
		page.Diff, err = s.API.DiffTransaction(r.Context(), &pb.DiffTransactionRequest{TransactionId: id, PageSize: diffPageSize, PageToken: page.DiffPage})
		if err != nil {
			page.Diff, page.DiffProblem = nil, message(err)
		}
	}
	// The embedded UI listens on loopback alone, so from elsewhere the link would lead nowhere.
	if s.TemporalUI != "" && loopback.IsLoopback(r.Host) && !page.DetailsRemoved {
		page.Workflow = s.TemporalUI + "/namespaces/" + url.PathEscape(s.Namespace) + "/workflows/" + url.PathEscape(id)
	}
	render(w, code, "transaction", page)
}

// CanDecide needs the diff, since a decision names the one that was shown.
func (p *transactionPage) CanDecide() bool { return p.Diff.GetStatus() == txn.AwaitingApproval }

// CanRollBack is true of an open transaction. A revert runs to its end.
func (p *transactionPage) CanRollBack() bool { return p.NextStepId != 0 && p.Reverts == "" }

// CanRevert is true of a commit that has nothing left to settle.
func (p *transactionPage) CanRevert() bool {
	return p.Status == txn.Committed && !p.DetailsRemoved && p.RevertedBy == "" && p.Reverts == "" && len(p.Undelivered)+len(p.Residue) == 0
}

// event is a line of the story. Tone is a class of the style sheet.
type event struct {
	storytext.Item
	Tone     string
	sequence uint32
}

// Events are this page's steps and decisions, in order.
func (p *transactionPage) Events() (events []event) {
	for _, step := range p.Steps {
		e := event{Item: storytext.Step(step, func(whole string) string { return whole }), sequence: step.Sequence}
		if step.Failure != nil || step.Undo.GetState() == "RESIDUE" {
			e.Tone = "bad"
		}
		if step.OutputContinues {
			e.Heading += " (its output goes on in the next page)"
		}
		events = append(events, e)
	}
	for _, decision := range p.Decisions {
		heading := storytext.Move(decision)
		if approval := decision.Approval; approval != nil {
			heading = storytext.Approval(approval, localTime(approval.At))
		} else if decision.Reason != "" {
			heading += ": " + decision.Reason
		}
		events = append(events, event{Heading: heading, Tone: "decision", sequence: decision.Sequence})
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.sequence, b.sequence) })
	return events
}

// leftover is residue or an undelivered effect, with the decisions that would settle it.
type leftover struct {
	storytext.Item
	Step                 uint32
	Restore, Retry, Drop bool
}

func (p *transactionPage) Remains() (all []leftover) {
	for _, r := range p.Residue {
		all = append(all, leftover{Item: storytext.Residue(r), Step: r.StepId, Restore: r.WouldOverwrite})
	}
	return all
}

func (p *transactionPage) Unsent() (all []leftover) {
	blocked := false
	for _, d := range p.Undelivered {
		blocked = blocked || d.Parked
		all = append(all, leftover{Item: storytext.Delivery(d), Step: d.StepId, Retry: d.Parked, Drop: blocked || d.Error != ""})
	}
	return all
}
