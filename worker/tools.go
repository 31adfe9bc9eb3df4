package worker

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/outbox"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/config/toolsfile"
)

func (n *Node) loadTools(ctx context.Context) error {
	settings := n.settings
	builtins, err := builtin.Open(settings.FSRoot)
	if err != nil {
		return fmt.Errorf("%w; choose another folder with --fs-root", err)
	}
	n.onClose(builtins.Close)
	if info, err := os.Stat(settings.OutboxPath); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the outbox %s is not a plain file; name one with --outbox-path", settings.OutboxPath)
	}

	file := &toolsfile.File{}
	if settings.ToolsFile != "" {
		deps := toolsfile.Deps{Temporal: n.temporal, TaskQueue: settings.TaskQueue, Logger: n.logger, Reserved: n.reservedNames()}
		if file, err = toolsfile.Load(ctx, settings.ToolsFile, deps); err != nil {
			return err
		}
		n.onClose(file.Close)
	}
	builtins.NameChannels(slices.Sorted(maps.Keys(file.Channels)))
	toolbox, err := activities.NewToolbox(builtins.Tools(), slices.Concat(n.goTools, file.Tools), file.Channels)
	if err != nil {
		return err
	}
	toolbox.MarkerIn = file.Secrets.MarkerIn
	explainer, err := hints.NewExplainer(file.Hints...)
	if err != nil {
		return err
	}
	n.activities = activities.New(n.life, activities.Options{
		Store:       n.store,
		Toolbox:     toolbox,
		Outbox:      &outbox.File{Path: settings.OutboxPath, Sync: settings.SyncWrites},
		Explainer:   explainer,
		Logger:      n.logger,
		StepTimeout: settings.StepTimeout,
		UndoTries:   settings.CompensationRetries,
		LateTryWait: settings.LateTryWait,
		Defaults: activities.Defaults{
			MaxLocalDepth:   settings.MaxLocalDepth,
			MaxGlobalResets: settings.MaxGlobalResets,
			BudgetFactor:    settings.ReplayBudgetFactor,
			IdleTimeoutSecs: uint32(settings.TxIdleTimeout / time.Second),
			MaxConstraints:  settings.MaxConstraints,
		},
	})
	return nil
}
