//go:build unix

// Command sql times statements and their undos through a node, beside the bare statements. See docs/sql.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/dbtest"
	"github.com/agenttx-go/agenttx/test/servers"
)

var (
	rounds  = flag.Int("rounds", 15, "how many times each thing is timed; the median is shown")
	largest = flag.Int("rows", 1_000_000, "the size of the largest table; the others are in proportion")
	only    = flag.String("engine", "", "sqlite or postgres; both if empty")
	binary  = flag.String("agenttx", "", "the binary to run, in place of one built from this checkout")
)

func main() {
	flag.Parse()
	for _, engine := range []string{"postgres", "sqlite"} {
		if *only != "" && *only != engine {
			continue
		} else if err := run(engine); err != nil {
			log.Fatal(err)
		}
	}
}

func run(engine string) (err error) {
	dir, err := os.MkdirTemp("", "bench-sql")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{ctx: context.Background()}
	if engine == "sqlite" {
		b.db, err = dbtest.Open("sqlite:" + filepath.Join(dir, "shop.db"))
	} else {
		server, notStarted := dbtest.StartPostgres()
		if notStarted != nil {
			return notStarted
		}
		defer server.Close()
		b.db, _, err = server.New()
	}
	if err != nil {
		return err
	}
	defer b.db.Close()
	b.db.SetMaxOpenConns(1)
	b.makeTables()

	path, err := servers.Binary(*binary)
	if err != nil {
		return err
	}
	node, err := servers.StartNode(b.ctx, path, dir, fmt.Sprintf("databases: {shop: {url: %q, max_rows: 1000000}}", b.db.URL))
	if err != nil {
		return err
	}
	defer node.Stop()
	b.setUp(path, filepath.Join(dir, "tools.yaml"))
	b.api = client.New(node.Address)
	defer b.api.Close()

	fmt.Printf("\n%s\n\n| Table | Rows | Bare | Step | Undo | Step / bare | Undo / bare |\n|---|---|---|---|---|---|---|\n", engine)
	b.statements()
	if b.db.IsPostgres {
		b.application()
	}
	return b.err
}

func median[T time.Duration | float64](all []T) T {
	return slices.Sorted(slices.Values(all))[len(all)/2]
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}
