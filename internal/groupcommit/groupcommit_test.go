package groupcommit

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var errBad, errDisk = errors.New("a bad write"), errors.New("the disk failed")

// behindOne sends writes while another is being committed. It returns the groups that were tried and each write's result.
func behindOne(t *testing.T, writes ...string) (groups [][]string, results map[string]error) {
	results = map[string]error{}
	synctest.Test(t, func(t *testing.T) {
		syncing := make(chan struct{})
		w := New(func(group []string) (bool, error) {
			<-syncing
			switch groups = append(groups, group); {
			case slices.Contains(group, "bad"):
				return true, errBad
			case slices.Contains(group, "lost"):
				return false, errDisk
			case slices.Contains(group, "bug"):
				panic("a bug")
			}
			return false, nil
		})
		errs := make([]error, 1+len(writes))
		for i, write := range append([]string{"first"}, writes...) {
			go func() {
				defer func() { _ = recover() }() // as Temporal and net/http do
				errs[i] = w.Do(t.Context(), write)
			}()
			synctest.Wait()
		}
		close(syncing)
		synctest.Wait()
		for i, write := range writes {
			results[write] = errs[1+i]
		}
	})
	return groups[1:], results
}

func TestWritesThatWaitShareACommitInOrder(t *testing.T) {
	groups, results := behindOne(t, "a", "b", "c")
	require.Equal(t, [][]string{{"a", "b", "c"}}, groups)
	require.Equal(t, map[string]error{"a": nil, "b": nil, "c": nil}, results)
}

func TestABadWriteFailsAlone(t *testing.T) {
	groups, results := behindOne(t, "a", "bad", "c")
	require.Equal(t, [][]string{{"a", "bad", "c"}, {"a"}, {"bad"}, {"c"}}, groups)
	require.Equal(t, map[string]error{"a": nil, "bad": errBad, "c": nil}, results)
}

func TestAGroupThatMayBeStoredIsNotTriedAgain(t *testing.T) {
	groups, results := behindOne(t, "a", "lost")
	require.Len(t, groups, 1)
	require.Equal(t, map[string]error{"a": errDisk, "lost": errDisk}, results)
}

func TestAPanicLeavesNoWriteWaiting(t *testing.T) {
	_, results := behindOne(t, "bug", "b")
	require.Error(t, results["b"])
}

func TestAGroupIsBounded(t *testing.T) {
	groups, _ := behindOne(t, slices.Repeat([]string{"a"}, MaxGroup+1)...)
	require.Len(t, groups, 2)
	require.Len(t, groups[0], MaxGroup)
}

func TestOnlyAWriteThatIsInNoGroupCanBeGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored []string
		w := New(func(group []string) (bool, error) {
			time.Sleep(time.Minute)
			stored = append(stored, group...)
			return false, nil
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		begun := make(chan error)
		go func() { begun <- w.Do(ctx, "begun") }()
		synctest.Wait()
		require.ErrorIs(t, w.Do(ctx, "waiting"), context.DeadlineExceeded)
		require.NoError(t, <-begun)
		require.Equal(t, []string{"begun"}, stored)
	})
}
