// Package cluster is a node's dealings with Temporal as a whole: finding an
// outside cluster, noticing that it is out of reach, and claiming a task queue.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"google.golang.org/grpc/codes"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/pause"
)

// Options describe the outside cluster that the settings name. What they leave
// open comes from TEMPORAL_* variables and profiles, as for the Temporal CLI.
func Options(settings config.Settings) (client.Options, error) {
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{ConfigFileProfile: settings.TemporalProfile})
	if err != nil {
		return options, fmt.Errorf("read Temporal's profile and TEMPORAL_* variables: %w", err)
	}
	options.HostPort = cmp.Or(settings.TemporalAddress, options.HostPort, client.DefaultHostPort)
	options.Namespace = settings.NamespaceOver(options.Namespace)
	return options, nil
}

// Dial connects, and waits until ctx ends for a cluster or a namespace that is not there yet.
func Dial(ctx context.Context, options client.Options, logger *slog.Logger) (client.Client, error) {
	var warned time.Time
	for {
		temporal, err := dialOnce(ctx, options)
		if err == nil {
			return temporal, nil
		}
		if code := serviceerror.ToStatus(cause(err)).Code(); code == codes.PermissionDenied || code == codes.Unauthenticated {
			return nil, fmt.Errorf("the Temporal cluster at %s does not let this node into namespace %q (%w): check TEMPORAL_API_KEY, the client certificate and the namespace", options.HostPort, options.Namespace, err)
		}
		if time.Since(warned) > 10*time.Second && ctx.Err() == nil {
			logger.Warn("waiting for Temporal", "address", options.HostPort, "namespace", options.Namespace, "error", err)
			warned = time.Now()
		}
		if !pause.For(ctx, probeInterval) {
			return nil, fmt.Errorf("stopped waiting for Temporal at %s: %w", options.HostPort, ctx.Err())
		}
	}
}

func dialOnce(ctx context.Context, options client.Options) (client.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, err
	}
	// This passes through the namespace's cache and a shard, which are the last to be ready.
	if _, err := Find(ctx, temporal, ""); err != nil {
		temporal.Close()
		return nil, err
	}
	return temporal, nil
}

// cause is Temporal's own error within err, or else err.
func cause(err error) error {
	if service, ok := errors.AsType[serviceerror.ServiceError](err); ok {
		return service
	}
	return err
}

// NamespaceID identifies a namespace, and with it the cluster.
func NamespaceID(ctx context.Context, temporal client.Client, namespace string) (string, error) {
	described, err := temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	if err != nil {
		return "", fmt.Errorf("describe namespace %q: %w", namespace, err)
	}
	return described.GetNamespaceInfo().GetId(), nil
}
