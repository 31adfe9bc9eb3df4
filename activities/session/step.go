package session

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/trace"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// maxResolvedBytes is what arguments may grow to once their references are put in.
const maxResolvedBytes = 8 << 20

// irreversibleLabel indexes the steps that cannot be undone.
const irreversibleLabel = "irreversible"

// step is a call on its way to becoming an entry.
type step struct {
	*job
	entry *record.Entry
	tool  *tool
	// args are resolved. They are nil if the call failed before that.
	args []byte
	key  string
	root string
	data stepData
	// locks are those that it needs, and may await. alongside means that it runs beside other look-ups.
	locks []string
	// refersToHeld means that its arguments are not all known, and asks that its caller must say whether it needs approval.
	refersToHeld, asks bool
	// previews marks a held statement whose rows are to be found, after those of the earlier ones. seen is their digest, once approved.
	previews    bool
	earlier     []tools.Call
	seen        string
	awaitsLocks bool
	alongside   bool
	// action is set for a step that may change something outside the store.
	action *record.Action
	// inPlaceOf is the kept call whose place the step takes, or nil.
	inPlaceOf *keptCall
	// erases is why a replayed step goes back to the agent, if only its plan has shown that.
	erases string
	// passedBy and noRepair are as in txn.Upcoming and txn.Result.
	passedBy txn.Kept
	noRepair bool
	began    time.Time
	// reserved is a file that this step was the transaction's first to lock.
	reserved string
}

// stepData is tools.Data. The view is nil while the step runs outside the store.
type stepData struct {
	*store.View
	filesRead, filesWritten []string
	seen, seenDigest        string
	// key is the step's own, and nonce the transaction's.
	key, nonce string
}

// Stage scopes a key that the agent chose, since another transaction may choose the same.
func (d *stepData) Stage(channel, key string, payload json.RawMessage) {
	effect := &record.Effect{Name: channel, IdempotencyKey: key, Payload: string(payload)}
	if key != d.key {
		effect.SentKey = derive(d.nonce, "staged", key)
	}
	d.View.Stage(effect)
}

func (d *stepData) ReadFile(path string)  { d.filesRead = append(d.filesRead, path) }
func (d *stepData) WroteFile(path string) { d.filesWritten = append(d.filesWritten, path) }

func (d *stepData) SawFile(path, digest string) { d.seen, d.seenDigest = path, digest }

func recordOf(s *txn.Step) *record.Call {
	arguments := strings.ToValidUTF8(string(s.Arguments), "\uFFFD")
	if arguments == "" {
		arguments = "{}"
	}
	return &record.Call{
		Tool: s.Tool, Arguments: arguments, Context: s.Context, OnFailure: s.OnFailure, Declared: s.Declared,
		Literal: s.Literal, ModelCallId: s.Model.ID, ModelDigest: s.Model.Digest,
	}
}

// derive makes a key that is the same whenever it is made from the same parts.
func derive(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return hex.EncodeToString(sum[:16])
}

// prepare finds a call's tool and resolves and checks its arguments. If that
// fails, so has the step. begun is its action, if it has one from before a crash.
func (j *job) prepare(tx *store.Tx, entry *record.Entry, begun *record.Action) *step {
	s := &step{job: j, entry: entry, key: derive(tx.Header.Nonce, entry.Turn, entry.Step), root: tx.Header.Root, action: begun, began: time.Now()}
	var unknown hints.Hint
	s.tool, unknown = j.Toolbox.toolFor(tx, entry.Call)
	if entry.Releases != 0 {
		// The turn that made the call may be over, and its tools replaced.
		s.tool = j.Toolbox.find(entry.Call.Tool, tx.Entry(entry.Releases).Declared)
	} else if entry.Replayed && entry.Call.Tool == txn.Blank {
		s.tool = blankTool
	}
	entry.LookUp = s.tool == nil || s.tool.publicKind() == tools.ReadOnly
	if s.tool == nil {
		return s.badCall(unknown)
	}
	entry.OnFailure = s.tool.OnFailure
	if s.tool.Kind == tools.ReadOnly && entry.CallId != "" {
		// A read leaves no intent. Sent again after a crash, it is still the same try to a caller who has run it.
		s.key = derive(tx.Header.Nonce, entry.CallId)
	}
	sent, fault := parseArguments(trace.Sent(entry.Call))
	if fault != "" {
		return s.badCall(hints.New(hints.MalformedJSON, "", "", "The arguments "+fault+". Send one JSON object."))
	}

	if name := s.tool.NoReferencesIn; refersIn(entry.Call, name) {
		return s.badCall(hints.New(hints.InvalidValue, name, "", "A reference in the "+name+" would be run as code. Write $1 in its place, and put it in params."))
	}
	limit := cmp.Or(s.tool.MaxArgumentBytes, maxResolvedBytes)
	args, err := trace.Resolve(tx, entry.Step, sent, limit)
	if missing, ok := errors.AsType[*template.MissingError](err); ok {
		return s.unresolved(tx, missing)
	} else if err != nil {
		return s.badCall(hints.New(hints.InvalidValue, "", "",
			fmt.Sprintf("With their references put in, the arguments are over %d MiB. Pass less, or refer to a part of the output.", limit>>20)))
	}
	s.args = args
	s.refersToHeld = trace.RefersTo(entry.Call, func(step uint32) bool { return step < entry.Step && tx.At(step).Held })
	if s.refersToHeld && entry.LookUp {
		s.args = nil // that step is not at fault
		return s.badCall(hints.New(hints.UnresolvedReference, "", "", "It refers to a step that is held for approval, and so has no output yet. Go on without this look-up."))
	} else if s.refersToHeld {
		return s // it is checked when it runs
	}
	if hint := s.tool.Schema.CheckWithin(cmp.Or(s.tool.Timeout, j.StepTimeout), args); hint != nil {
		return s.badCall(*hint)
	}
	if hint := j.Toolbox.refuseMarker(args); hint != nil && !entry.LookUp && s.action == nil {
		s.args = nil // the step that read it was right
		return s.badCall(*hint)
	}
	if hint := j.Toolbox.checkStaged(s.tool, s.call()); hint != nil {
		return s.badCall(*hint)
	}
	var unnamed *hints.Hint
	if s.locks, unnamed = s.tool.LocksOf(args); unnamed != nil {
		return s.badCall(*unnamed)
	}
	return s
}

// refersIn reports that the argument with a name, if that is not empty, has a reference.
func refersIn(call *record.Call, name string) bool {
	if name == "" {
		return false
	}
	sent, _ := parseArguments(trace.Sent(call))
	return trace.RefersTo(&record.Call{Arguments: sent.Get(name).Raw()}, func(uint32) bool { return true })
}

// parseArguments returns compact arguments, or says what is wrong with them.
func parseArguments(text string) (args *jsonval.Value, fault string) {
	compact, err := jsonval.Compact(text)
	if err != nil {
		return nil, "are not valid JSON: " + err.Error()
	}
	args = jsonval.Parse(compact)
	if args.IsString() && !jsonval.Valid(args.Text()) && args.Text() != "" {
		return parseArguments(args.Text())
	}
	if !args.IsObject() {
		return nil, "are not a JSON object"
	}
	if name, found := args.RepeatedName(); found {
		return nil, fmt.Sprintf("have the name '%.64s' twice in one object", name)
	}
	return args, ""
}

func (s *step) badCall(hint hints.Hint) *step {
	s.entry.BadCall = true
	s.fail(tools.Refuse(hint))
	return s
}

func (s *step) fail(result tools.Result) { s.entry.Failure = s.explain(result) }

func (s *step) unresolved(tx *store.Tx, missing *template.MissingError) *step {
	key := ""
	if len(missing.At) > 0 {
		key = missing.At[len(missing.At)-1]
	}
	referent := trace.Referent(missing.Ref, s.entry.Step)
	if referent == 0 {
		return s.badCall(hints.New(hints.UnresolvedReference, key, missing.Ref.String(),
			fmt.Sprintf("The reference %.80s names no step that has run. Refer to a step before %d.", missing.Ref, s.entry.Step)))
	}
	if tx.At(referent).Call.GetTool() == txn.Blank {
		return s.badCall(hints.New(hints.UnresolvedReference, key, missing.Ref.String(),
			fmt.Sprintf("The reference %.80s is to a step that has been undone. Refer to one that stands.", missing.Ref)))
	}
	var names []string
	for _, member := range jsonval.Parse(tx.At(referent).Output).Members() {
		if len(names) < 8 {
			names = append(names, member.Name)
		}
	}
	s.fail(tools.Refuse(hints.New(hints.UnresolvedReference, key, missing.Ref.String(),
		fmt.Sprintf("The reference %.80s is not in the output of step %d (which has: %.80s). Correct the path or that step.",
			missing.Ref, referent, cmp.Or(strings.Join(names, ", "), "no fields")))))
	// The path is as likely to be wrong as that step.
	s.entry.Failure.CauseStep, s.entry.Failure.CauseIsGuess = referent, true
	s.entry.Failure.Why = fmt.Sprintf("the reference is to %s", trace.NameOf(tx.At(referent)))
	return s
}

func (s *step) call() tools.Call {
	call := tools.Call{
		Transaction: s.id,
		Step:        s.entry.Step,
		Tool:        s.entry.Call.Tool,
		Phase:       tools.PhaseDo,
		Key:         s.key,
		Args:        s.args,
		Root:        s.root,
		Alongside:   s.alongside,
		Approved:    s.entry.Releases != 0,
		Seen:        s.seen,
	}
	if s.tool.builtin {
		call.Data = &s.data
	}
	return call
}

// tryInside runs a step that needs nothing but the store and a look at the
// sandbox, and reports false for any other.
func (s *step) tryInside(ctx context.Context, tx *store.Tx) bool {
	if s.tool.Kind == tools.Deferred {
		s.data.View, s.entry.Output = tx.NewView(), `{"staged":true}`
		s.data.Defer(&record.Effect{Name: s.tool.Name, Deferred: true, Declared: s.tool.declared, IdempotencyKey: s.key, Payload: string(s.args)})
		return true
	}
	// A search takes too long to keep the store waiting.
	if !s.tool.builtin || s.tool.Kind != tools.Private && s.tool.Kind != tools.ReadOnly || s.tool.Name == "fs.search" {
		return false
	}
	s.data = stepData{View: tx.NewView(), key: s.key, nonce: tx.Header.Nonce}
	if path := s.tool.resource(s.call()); path != "" && s.refuseHeld(path, tx.FileHolderForRead(path)) {
		return true
	}
	result := guarded(context.WithoutCancel(ctx), s.tool.Do.Run, s.call())
	switch {
	case result.Outcome != tools.OK:
		s.fail(result)
	case len(result.Output) > tools.MaxResultBytes:
		s.fail(tooLarge())
	case s.data.TooWide():
		s.badCall(hints.New(hints.InvalidValue, "", "", "The step writes too many keys at once. Give it fewer references."))
	default:
		s.entry.Output = strings.ToValidUTF8(string(result.Output), "\uFFFD")
	}
	return true
}

// refuseHeld fails the step if another transaction holds its file.
func (s *step) refuseHeld(path, holder string) bool {
	if holder != "" {
		s.fail(tools.Refuse(hints.New(hints.Conflict, "path", jsonval.Parse(s.args).Get("path").Text(),
			fmt.Sprintf("The file '%.80s' was written by the open transaction %.64s. Wait until that one ends or is idle, or use another path.", path, holder))))
	}
	return holder != ""
}

// append writes the entry, and indexes it if it stands.
func (s *step) append(tx *store.Tx) {
	entry := s.entry
	if entry.LookUp && len(s.data.filesRead) > 0 && tx.HasYielded() {
		// To find that a file has gone is to read it too.
		tx.Accept(s.data.filesRead[0])
	}
	if entry.Releases != 0 && entry.Failure != nil {
		tx.Substitute(entry, tx.NewView())
		return
	} else if entry.Failure != nil {
		entry.Irreversible = tx.Noted(irreversibleLabel, entry.Step)
		tx.AppendStep(entry, nil)
		return
	}
	// A step of many files goes on from what earlier ones left, as an edit does.
	used := s.data.filesRead
	if builtin.IsOfMany(s.action.GetBefore()) {
		used = s.data.filesWritten
	}
	for _, path := range used {
		if writer := trace.FileWriter(tx, entry.Step, path); writer != 0 && !slices.Contains(entry.Sources, writer) {
			entry.Sources = append(entry.Sources, writer)
		}
	}
	entry.Found = cmp.Or(s.data.seenDigest, entry.Found)
	if view := cmp.Or(s.data.View, tx.NewView()); entry.Releases != 0 {
		tx.Substitute(entry, view) // the index is in the order of the steps, and nobody has seen this output to copy it
	} else {
		tx.AppendStep(entry, view)
		trace.Index(tx, entry)
	}
	for _, path := range s.data.filesWritten {
		trace.NoteFile(tx, entry, path)
	}
	if s.data.seen != "" {
		trace.NoteSeen(tx, entry, s.data.seen)
	}
	if s.tool.Kind == tools.Irreversible && !entry.Held {
		tx.Note(irreversibleLabel, entry)
	}
}
