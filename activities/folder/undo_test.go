package folder

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLaterWorkIsNotRenamedOnAGuess(t *testing.T) {
	for _, c := range []struct {
		before, after []string
		changed, ends string
	}{
		{[]string{"pkg/__init__.py", ""}, []string{"notes", ""}, "notes", "notes"},
		{[]string{"a", "x"}, []string{"copy", "x", "renamed", "x"}, "copy", "copy"},
		{[]string{"a", "x", "b", "x"}, []string{"z", "x", "y", "x"}, "y", "y"},
		{[]string{"a/init", "", "b/init", ""}, []string{"z/init", "", "y/init", ""}, "y/init", "y/init"},
		{[]string{"old/a/init", "", "old/init", ""}, []string{"new/a/init", "", "new/init", ""}, "new/a/init", "old/a/init"},
		{[]string{"a", "x"}, []string{"b", "x"}, "b", "a"},
		{[]string{"old/a", "", "old/b", ""}, []string{"new/a", "", "new/b", ""}, "new/b", "old/b"},
	} {
		s := newScene(t, c.before...)
		s.begin("step")
		for i := 0; i < len(c.before); i += 2 {
			s.remove(c.before[i])
		}
		s.write(c.after...)
		s.end("step", false)
		s.write(c.changed, "my work")
		require.Equal(t, c.changed == c.ends, len(s.undo(Manner{})) > 0, c)
		require.Equal(t, "my work", s.read(c.ends), c)
	}
}

func TestAClashSaysThatAFileIsTooLargeToComeBack(t *testing.T) {
	s := newScene(t)
	s.begin("step")
	s.write("data", "")
	s.end("step", false)
	require.NoError(t, os.Truncate(s.path("data"), MaxFileBytes+1))
	require.Contains(t, s.undo(Manner{})["data"], "for good")
}

func TestAFolderWaitsForTheFileThatClashesInIt(t *testing.T) {
	s := newScene(t)
	s.begin("step")
	s.write("new/deep/a", "1\n")
	s.end("step", false)
	s.write("new/deep/a", "mine\n")
	require.Equal(t, map[string]string{"new": "", "new/deep": "", "new/deep/a": "it has been changed since"}, s.undo(Manner{}))
}

func TestATrialFindsWhatIsInTheWay(t *testing.T) {
	s := newScene(t, "folder/deep/a", "0\n", "file", "0\n", "other", "0\n")
	s.begin("step")
	s.remove("folder/deep/a", "file", "other")
	s.write("file/its", "", "other/its", "")
	s.end("step", false)
	s.remove("folder")
	s.write("folder", "mine\n", "file/mine", "mine\n")
	root, err := os.OpenRoot(s.root)
	require.NoError(t, err)
	defer root.Close()
	tried, err := s.Undo(On(root, "").Trial(), s.steps[0], Manner{})
	require.NoError(t, err)
	require.Len(t, tried, 2)
	done, err := s.Undo(On(root, ""), s.steps[0], Manner{})
	require.NoError(t, err)
	require.Equal(t, done, tried)
}
