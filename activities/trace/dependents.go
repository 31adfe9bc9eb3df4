package trace

import (
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// RefersTo reports whether a call has a reference to a step that is meant.
func RefersTo(call *record.Call, meant func(step uint32) bool) (refers bool) {
	if call.GetLiteral() {
		return false
	}
	Redirect(call.GetArguments(), func(ref template.Ref) template.Ref {
		refers = refers || meant(Referent(ref, 1<<32-1))
		return ref
	})
	return refers
}

// Dependents describes the first few standing steps that are known to depend on an earlier one, and reports whether there are more.
// filesOf names the files that a step writes.
func Dependents(tx *store.Tx, on *record.Entry, filesOf func(*record.Entry) []string, most int) (described []string, more bool) {
	d := dependence{tx: tx, on: on, action: tx.ActionOf(on), overlaps: tx.Overlaps(on.Id), filesOf: filesOf, files: map[string]bool{}, made: map[string]bool{}}
	for _, file := range filesOf(on) {
		d.files[file] = true
	}
	for label := range labelled(on) {
		d.made[label] = true
	}
	for step := on.Step + 1; step <= tx.Steps(); step++ {
		later := tx.At(step)
		if how := d.of(later); how != "" && len(described) == most {
			return described, true
		} else if how != "" {
			described = append(described, fmt.Sprintf("%s %s", NameOf(later), how))
		}
	}
	return described, false
}

type dependence struct {
	journal
	on       *record.Entry
	action   *record.Action
	overlaps func(later uint32) bool
	filesOf  func(*record.Entry) []string
	files    map[string]bool
	// made has the labels of the step's output, less those that it has been found not to be the first to have.
	made map[string]bool
}

func (d *dependence) of(later *record.Entry) (how string) {
	switch {
	case RefersTo(later.Call, func(step uint32) bool { return step == d.on.Step }):
		return "refers to it"
	case slices.Contains(later.Sources, d.on.Step):
		return "used what it wrote"
	case d.overlaps(later.Id):
		return "used the same key"
	case len(d.files) > 0 && slices.ContainsFunc(d.filesOf(later), func(file string) bool { return d.files[file] }):
		return "writes the same file"
	case d.on.Rows != nil && d.on.Rows.Database == later.Rows.GetDatabase():
		return "writes to the same database"
	case d.overwrites(later):
		return "changed the same thing"
	case d.sharesLock(later):
		return "wrote under the same lock"
	}
	for node := range jsonval.Parse(later.Call.GetArguments()).Walk() {
		if value := d.copiedIn(node); value != "" {
			return fmt.Sprintf("has its value %.48q typed in", hints.Mask(value))
		}
	}
	return ""
}

// overwrites is true for the same resource. A tool that restores what it read does not say what that is, so its subject stands in.
func (d *dependence) overwrites(later *record.Entry) bool {
	resource := d.action.GetResource()
	if resource == "" || d.tx.ActionOf(later).GetResource() != resource {
		return false
	}
	subject, other := NameOf(d.on).Subject, NameOf(later).Subject
	return resource != "/"+d.action.Tool || subject == other || subject == "" || other == ""
}

// sharesLock is true of two outside writes whose tools name the same thing as theirs.
func (d *dependence) sharesLock(later *record.Entry) bool {
	return slices.ContainsFunc(d.action.GetLocks(), func(name string) bool { return slices.Contains(d.tx.ActionOf(later).GetLocks(), name) })
}

// copiedIn returns an id or other distinctive value in an argument that only the step can have been the source of.
func (d *dependence) copiedIn(arg jsonval.Node) string {
	if !linkable(arg.Value) {
		return ""
	}
	if name := words(arg.Name); distinctive(arg.Text()) || len(name) > 0 && name[len(name)-1] == "id" {
		if d.originated(arg.Name, arg.Text()) {
			return arg.Text()
		}
	}
	for id := range idsIn(arg.Text()) {
		if d.originated("", id) {
			return id
		}
	}
	return ""
}

func (d *dependence) originated(name, text string) bool {
	labels := copyLabels(name, text)
	if !slices.ContainsFunc(labels, func(label string) bool { return d.made[label] }) {
		return false
	}
	given, _ := d.resolve(d.on.Step, jsonval.Parse(Sent(d.on.Call)), 0) // they resolved when the step ran
	_, known := d.copiedFrom(d.on.Step, name, text)
	// What the step was told, it has only repeated.
	for node := range jsonval.Parse(given).Walk() {
		known = known || linkable(node.Value) && (node.Text() == text && fold(node.Name) == fold(name) || distinctive(text) && mentions(node.Text(), text))
	}
	if known {
		for _, label := range labels {
			delete(d.made, label)
		}
	}
	return !known
}
