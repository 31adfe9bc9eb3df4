package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/ingress"
	"github.com/restatedev/sdk-go/server"

	"github.com/agenttx-go/agenttx/test/servers"
)

const restateConfig = `
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-address = %q
disable-telemetry = true
disable-prometheus = true
log-filter = "warn"
[admin]
bind-address = %q
[ingress]
bind-address = %q
[log-server]
rocksdb-disable-wal-fsync = false
`

func startRestate(ctx context.Context, l *lab) (map[work]transaction, error) {
	dir, err := l.folder()
	if err = errors.Join(err, l.noteVersions(ctx, "restate-server", "github.com/restatedev/sdk-go")); err != nil {
		return nil, err
	}
	var fabric, admin, entrance string
	for _, address := range []*string{&fabric, &admin, &entrance} {
		if *address, err = servers.FreeAddress(); err != nil {
			return nil, err
		}
	}
	config := filepath.Join(dir, "restate.toml")
	if err := os.WriteFile(config, fmt.Appendf(nil, restateConfig, fabric, admin, entrance), 0o600); err != nil {
		return nil, err
	}
	handlers, err := serveRestateHandlers(l)
	if err != nil {
		return nil, err
	}
	c := ingress.NewClient("http://"+entrance, ingress.WithHttpClient(&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: crowd}}))
	step := func(ctx context.Context, id string, n int) error {
		answer, err := ingress.Object[int, int](c, "Transaction", id, "step").Request(ctx, n)
		return echoed(n, answer, err)
	}
	stop, err := servers.Start(ctx, exec.Command("restate-server", "--no-logo", "--config-file", config), dir, func([]byte) error {
		err := send(ctx, http.MethodPost, "http://"+admin+"/deployments", fmt.Sprintf(`{"uri":%q}`, handlers))
		// Each partition elects its leader by itself, so try keys enough to reach them all.
		for key := 0; err == nil && key < 200; key++ {
			err = step(ctx, strconv.Itoa(key), 1)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	l.onClose(stop)
	return map[work]transaction{
		// An object needs no begin and no commit.
		single: func(ctx context.Context, a *agent) error {
			return a.oneAtATime(func(n int) error { return step(ctx, a.id, n) })
		},
		backToBack: func(ctx context.Context, a *agent) error {
			return failed(ingress.Service[sagaInput, string](c, "Saga", "run").Request(ctx, sagaInput{a.id, a.steps}))
		},
	}, nil
}

func serveRestateHandlers(l *lab) (url string, err error) {
	step := func(ctx restate.ObjectContext, n int) (int, error) {
		restate.Set(ctx, strconv.Itoa(n), n)
		return n, nil
	}
	run := func(ctx restate.Context, in sagaInput) (string, error) {
		return "", repeat(in.Steps, func(int) (bool, error) {
			return restate.Run(ctx, func(restate.RunContext) (bool, error) { return countStep(in.ID), nil })
		})
	}
	handler, err := server.NewRestate().WithLogger(slog.DiscardHandler, true).
		Bind(restate.NewObject("Transaction", restate.WithEnableLazyState(true)).Handler("step", restate.NewObjectHandler(step))).
		Bind(restate.NewService("Saga").Handler("run", restate.NewServiceHandler(run))).
		Handler()
	if err != nil {
		return "", err
	}
	endpoint := httptest.NewUnstartedServer(handler)
	endpoint.Config.Protocols = new(http.Protocols)
	endpoint.Config.Protocols.SetUnencryptedHTTP2(true)
	endpoint.Start()
	l.onClose(endpoint.Close)
	return endpoint.URL, nil
}
