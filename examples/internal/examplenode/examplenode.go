// Package examplenode gives the examples a node when the user has none running.
package examplenode

import (
	"context"
	"errors"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker"
	"github.com/agenttx-go/agenttx/worker/tempnode"
)

// With calls use with address or, if that is empty, with the address of a node
// that runs in this process until use returns, and leaves nothing behind.
func With(ctx context.Context, address string, use func(address string) error) error {
	if address != "" {
		return use(address)
	}
	return tempnode.With(nil, func(settings config.Settings) error {
		node, err := worker.Start(ctx, settings)
		if err != nil {
			return err
		}
		return errors.Join(use(node.Address()), node.Close())
	})
}
