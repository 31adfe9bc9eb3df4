package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// leak answers with the request's credentials, in the spellings that services use.
func leak(status int) answer {
	return func(w http.ResponseWriter, r *http.Request, request received) {
		reply(status, text(obj{"error": "rejected " + request.authorization, "url": r.URL.String()}))(w, r, request)
	}
}

func TestATokenFromTheEnvironmentIsFoundNowhere(t *testing.T) {
	w := private(t, "--log-level", "debug")
	const marker = "an-ordinary-argument"
	x, s := w.beginUnder(t, &pb.RollbackPolicy{OnFailure: "report"}), w.service(t)
	s.on("do", leak(200), leak(401), drop, leak(200)).on("undo", leak(400)).on("deliver", leak(403))
	replies := []any{
		x.step(s.call("book.secret", marker)), x.step(s.call("book.secret", 2)), x.step(s.call("book.nowhere", 3)),
		x.step(s.call("book.secret", 4)), x.rollback(1), x.state(), x.inspect(), x.resolve(&pb.ResolveTransactionRequest{}),
	}
	x.ok(stage("hook.secret", s.args(5)))
	replies = append(replies, x.commit(), x.inspect())
	for _, request := range s.requests() {
		require.Equal(t, "Bearer "+token, request.authorization)
	}

	places := map[string]string{"replies": fmt.Sprint(replies...), "history": w.workflow(t, x.id).history()}
	w.Stop()
	places["log"], places["store"] = w.Log(), storeContents(t, filepath.Join(w.DataDir, "store"))
	for _, name := range []string{"replies", "history", "store"} {
		require.True(t, strings.Contains(places[name], marker), "the search cannot read the %s", name)
	}
	require.NoError(t, filepath.WalkDir(w.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		contents, err := os.ReadFile(path)
		places[path] = string(contents)
		return err
	}))
	for name, contents := range places {
		// Escaping leaves the token's runs of letters and digits as they are.
		require.False(t, strings.Contains(contents, token[len(token)-6:]), "the token is in: %s", name)
	}
}

// storeContents is every version of every key and value. Badger compresses its files.
func storeContents(t *testing.T, dir string) string {
	db, err := badger.Open(badger.DefaultOptions(dir).WithLogger(nil))
	require.NoError(t, err)
	defer db.Close()
	var all strings.Builder
	_, err = db.Backup(&all, 0)
	require.NoError(t, err)
	return all.String()
}
