package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/modeltools"
	"github.com/agenttx-go/agenttx/internal/spelling"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// readModelCall turns a call as a model wrote it into a step: it unwraps redo_step and undo_step, and finds the tool's own name.
func (s *Service) readModelCall(ctx context.Context, transaction, id string, sent *agenttxv1.Step, call *txn.Call) (model txn.ModelCall, err error) {
	var shown []string
	err = cmp.Or(invalid(txn.CheckArguments(sent.ArgumentsJson)),
		s.view(ctx, transaction, func(tx *store.Tx) error { shown = s.Sessions.Toolbox.Shown(tx.Toolset()); return nil }))
	if err != nil {
		return model, err
	}
	if sent.ToolName == modeltools.Redo && !slices.Contains(shown, modeltools.Redo) {
		if err := unwrapRedo(sent, call); err != nil {
			return model, invalid(fmt.Errorf("%w. Nothing was changed", err))
		}
	} else if sent.ToolName == modeltools.Undo && !slices.Contains(shown, modeltools.Undo) {
		undo := jsonval.Parse(sent.ArgumentsJson)
		call.OnlyStep = stepNumber(undo.Get("step"))
		if call.OnlyStep == 0 || len(undo.Members()) != 1 {
			return model, invalid(errors.New("undo_step takes only step, the number of the step to take back, such as 2. Nothing was changed"))
		}
	}
	sent.ToolName, _ = modeltools.Find(shown, sent.ToolName) // an unknown one fails as a step

	arguments := strings.TrimSpace(sent.ArgumentsJson)
	if arguments == "" || arguments == "null" {
		sent.ArgumentsJson = "{}"
	}
	if len(id) > txn.MaxIDBytes {
		id = fmt.Sprintf("%.40s…%s", id, digest(id))
	}
	return txn.ModelCall{ID: id, Digest: digest(fmt.Sprintln(call.Replaces, sent.ToolName, jsonval.Canonical(sent.ArgumentsJson)))}, nil
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:16])
}

// unwrapRedo takes any value as a string too, as models send them.
func unwrapRedo(sent *agenttxv1.Step, call *txn.Call) error {
	redo := jsonval.Parse(sent.ArgumentsJson)
	if !jsonval.Valid(sent.ArgumentsJson) || !redo.IsObject() {
		return errors.New("the arguments of redo_step must be a JSON object with step, tool and arguments")
	}
	for _, member := range redo.Members() {
		if !slices.Contains([]string{"step", "tool", "arguments", "update_copies"}, member.Name) {
			return fmt.Errorf("redo_step has no argument %.40q: put the tool's own arguments in arguments", member.Name)
		}
	}
	step := stepNumber(redo.Get("step"))
	if step == 0 {
		return errors.New("redo_step needs step, the number of the step to replace, such as 2")
	}
	if !redo.Get("tool").IsString() {
		return errors.New("redo_step needs tool, the name of the tool to call in that step's place")
	}
	sent.ToolName, sent.ArgumentsJson = redo.Get("tool").Text(), redo.Get("arguments").Text()
	call.Replaces, call.UpdateCopies = step, call.UpdateCopies || strings.EqualFold(redo.Get("update_copies").Text(), "true")
	return nil
}

// stepNumber is 0 for anything else.
func stepNumber(value *jsonval.Value) uint32 {
	step, err := strconv.ParseUint(strings.TrimSuffix(value.Text(), ".0"), 10, 32)
	if err != nil {
		return 0
	}
	return uint32(step)
}

// forModel is the tools that a model may call, under names that its API accepts, with redo_step and undo_step.
func forModel(tools []*agenttxv1.Tool, shown []string) (listed []*agenttxv1.Tool) {
	byName := map[string]*agenttxv1.Tool{}
	for _, tool := range tools {
		byName[tool.Name] = tool
	}
	for i, name := range modeltools.Names(shown) {
		if tool := proto.CloneOf(byName[shown[i]]); tool != nil {
			tool.Name = name
			listed = append(listed, tool)
		}
	}
	for _, own := range [][3]string{
		{modeltools.Redo, modeltools.RedoDescription, modeltools.RedoSchema}, {modeltools.Undo, modeltools.UndoDescription, modeltools.UndoSchema},
	} {
		if len(listed) > 0 && !slices.Contains(shown, own[0]) {
			listed = append(listed, &agenttxv1.Tool{Name: own[0], Description: own[1], InputSchemaJson: own[2], Kind: agenttxv1.ToolKind_TOOL_KIND_REVERSIBLE})
		}
	}
	return listed
}

// toolset is a transaction's tools after a begin, given what they were before it.
func (s *Service) toolset(earlier *record.Toolset, req *agenttxv1.BeginTransactionRequest) (*record.Toolset, error) {
	set := &record.Toolset{Tools: earlier.GetTools(), ModelTools: earlier.GetModelTools(), Retired: earlier.GetRetired(), Turns: req.WaitMs != nil}
	if len(req.Tools) > 0 || set.Turns {
		for _, tool := range set.Tools {
			stays := slices.ContainsFunc(req.Tools, func(given *agenttxv1.Tool) bool { return given.Name == tool.Name })
			if !stays && !slices.Contains(set.Retired, tool.Name) {
				set.Retired = append(set.Retired, tool.Name)
			}
		}
		set.Tools = req.Tools
	}
	if req.ModelTools == nil {
		return set, nil
	}
	set.ModelTools = &agenttxv1.ModelTools{}
	known := s.Sessions.Toolbox.Names(set)
	for _, name := range req.ModelTools.Names {
		tool, found := name, slices.Contains(known, name)
		if !found {
			tool, found = modeltools.Find(known, name)
		}
		if !found {
			return nil, invalid(fmt.Errorf("there is no tool %.128q to give the model; %s", name, spelling.Suggest(name, known)))
		}
		if !slices.Contains(set.ModelTools.Names, tool) {
			set.ModelTools.Names = append(set.ModelTools.Names, tool)
		}
	}
	return set, nil
}
