package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5"

	"github.com/agenttx-go/agenttx/test/servers"
)

func startDBOS(ctx context.Context, l *lab) (map[work]transaction, error) {
	url, err := startPostgres(ctx, l)
	if err != nil {
		return nil, err
	}
	app, err := dbos.NewContext(ctx, dbos.Config{AppName: "speed", ApplicationVersion: "1", DatabaseURL: url, Logger: silent})
	if err != nil {
		return nil, err
	}
	l.onClose(func() { _ = dbos.Shutdown(app, 5*time.Second) }) // its database is thrown away
	dbos.RegisterWorkflow(app, dbosConversation)
	dbos.RegisterWorkflow(app, dbosSaga)
	return map[work]transaction{
		single: func(_ context.Context, a *agent) error {
			handle, err := dbos.RunWorkflow(app, dbosConversation, "", dbos.WithWorkflowID(a.id))
			if err != nil {
				return err
			}
			err = a.oneAtATime(func(n int) error {
				if err := dbos.Send(app, a.id, n, "step"); err != nil {
					return err
				}
				answer, err := dbos.GetEvent[int](app, a.id, strconv.Itoa(n), time.Minute)
				return echoed(n, answer, err)
			})
			if err = errors.Join(err, dbos.Send(app, a.id, 0, "step")); err != nil {
				return err
			}
			return failed(handle.GetResult())
		},
		backToBack: func(_ context.Context, a *agent) error {
			handle, err := dbos.RunWorkflow(app, dbosSaga, sagaInput{a.id, a.steps}, dbos.WithWorkflowID(a.id))
			if err != nil {
				return err
			}
			return failed(handle.GetResult())
		},
	}, dbos.Launch(app)
}

// dbosConversation takes each step as a message and answers with an event, until it is sent 0.
func dbosConversation(ctx dbos.Context, _ string) (string, error) {
	for {
		n, err := dbos.Recv[int](ctx, "step", 5*time.Minute)
		if err != nil || n == 0 {
			return "", err
		}
		answer, err := dbos.RunAsStep(ctx, func(context.Context) (int, error) { return n, nil })
		if err == nil {
			err = dbos.SetEvent(ctx, strconv.Itoa(n), answer)
		}
		if err != nil {
			return "", err
		}
	}
}

type sagaInput struct {
	ID    string
	Steps int
}

func dbosSaga(ctx dbos.Context, in sagaInput) (string, error) {
	return "", repeat(in.Steps, func(int) (bool, error) {
		return dbos.RunAsStep(ctx, func(context.Context) (bool, error) { return countStep(in.ID), nil })
	})
}

// startPostgres makes a new cluster that listens only on a socket in its own folder.
func startPostgres(ctx context.Context, l *lab) (url string, err error) {
	dir, noFolder := l.folder()
	postgres, err := exec.LookPath("postgres")
	if err == nil {
		postgres, err = filepath.EvalSymlinks(postgres)
	}
	if err = errors.Join(noFolder, err, l.noteVersions(ctx, "postgres", "github.com/dbos-inc/dbos-transact-golang")); err != nil {
		return "", err
	}
	var prefix []string
	if os.Geteuid() == 0 { // PostgreSQL does not run as root.
		const nobody = 65534
		prefix = []string{"setpriv", "--reuid", strconv.Itoa(nobody), "--regid", strconv.Itoa(nobody), "--clear-groups"}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return "", err
		}
	}
	command := func(args ...string) *exec.Cmd {
		args = append(prefix, args...)
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = dir
		return cmd
	}
	initdb := command(filepath.Join(filepath.Dir(postgres), "initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale", "C")
	if output, err := initdb.CombinedOutput(); err != nil {
		return "", fmt.Errorf("initdb: %w\n%s", err, output)
	}
	url = "postgres://postgres@/postgres?port=5432&host=" + dir
	server := command(postgres, "-D", "data", "-k", dir, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=on", "-c", "synchronous_commit=on")
	stop, err := servers.Start(ctx, server, dir, func([]byte) error {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
	if err == nil {
		l.onClose(stop)
	}
	return url, err
}
