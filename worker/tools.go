package worker

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/outbox"
	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/activities/tools/sqltool"
	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/worker/internal/observe"
	"github.com/agenttx-go/agenttx/worker/internal/upgrade"
)

func (n *Node) loadTools(ctx context.Context) error {
	settings := n.settings
	builtins, err := builtin.Open(settings.FSRoot)
	if err != nil {
		return fmt.Errorf("%w; choose another folder with --fs-root", err)
	}
	if builtins.Keeper, err = folder.Open(n.store.Shelf()); err != nil {
		return err
	}
	if info, err := os.Stat(settings.OutboxPath); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the outbox %s is not a plain file; name one with --outbox-path", settings.OutboxPath)
	}

	file := &toolsfile.File{}
	if settings.ToolsFile != "" {
		deps := toolsfile.Deps{Temporal: n.temporal, TaskQueue: settings.TaskQueue, Logger: n.logger, Reserved: n.reservedNames()}
		deps.Node = sqltool.Node{Store: n.store.ID(), Standing: n.standing}
		if file, err = toolsfile.Load(ctx, settings.ToolsFile, deps); err != nil {
			return err
		}
		n.onClose(file.Close)
		n.databases = file.Databases
	}
	builtins.NameChannels(slices.Sorted(maps.Keys(file.Channels)))
	toolbox, err := session.NewToolbox(builtins.Tools(), slices.Concat(n.goTools, file.Tools), file.Channels)
	if err != nil {
		return err
	}
	toolbox.MarkerIn, toolbox.Files = file.Secrets.MarkerIn, builtins
	explainer, err := hints.NewExplainer(file.Hints...)
	if err != nil {
		return err
	}
	n.observer = observe.New(n.store, toolbox, n.logger, n.health)
	n.sessions = session.New(n.life, session.Options{
		Store:       n.store,
		Toolbox:     toolbox,
		Outbox:      &outbox.File{Path: settings.OutboxPath, Sync: settings.SyncWrites},
		Explainer:   explainer,
		Workflows:   link{n},
		Observer:    n.observer,
		Logger:      n.logger,
		Starts:      n.claim.Starts,
		Announcer:   file.Announcer,
		PageOf:      n.pageOf,
		Searchable:  n.searchable,
		Defaults:    n.defaultRules(),
		StepTimeout: settings.StepTimeout,
		UndoTries:   settings.CompensationRetries,
		LateTryWait: settings.LateTryWait,
	})
	return nil
}

func (n *Node) defaultRules() txn.Rules {
	settings := n.settings
	return txn.Rules{
		Limits:         txn.Limits{MaxLocalDepth: settings.MaxLocalDepth, MaxGlobalResets: settings.MaxGlobalResets, BudgetFactor: settings.ReplayBudgetFactor},
		IdleTimeout:    settings.TxIdleTimeout,
		MaxConstraints: settings.MaxConstraints,
	}
}

func (n *Node) upgrade(ctx context.Context) error {
	return upgrade.Run(ctx, upgrade.Options{Store: n.store, Temporal: n.temporal, TaskQueue: n.settings.TaskQueue, Defaults: n.defaultRules(), Logger: n.logger})
}
