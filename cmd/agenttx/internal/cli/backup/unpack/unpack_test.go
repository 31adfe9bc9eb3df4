package unpack

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func pack(t testing.TB, entries ...tar.Header) []byte {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, header := range append([]tar.Header{file("manifest")}, entries...) {
		require.NoError(t, archive.WriteHeader(&header))
		_, err := archive.Write([]byte("{}")[:header.Size])
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, compressed.Close())
	return out.Bytes()
}

func file(name string) tar.Header { return tar.Header{Name: name, Mode: 0o4751, Size: 2} }

func link(name, to string) tar.Header {
	return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: to}
}

// extract unpacks into a new folder, and requires that nothing appears beside it.
func extract(t *testing.T, archive []byte) (dir string, err error) {
	dir = filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.Mkdir(dir, 0o700))
	opened, err := Open(bytes.NewReader(archive), "manifest", new(any))
	if err == nil {
		err = opened.Into(dir, "box", func(string) {})
	}
	beside, _ := os.ReadDir(filepath.Dir(dir))
	require.Len(t, beside, 1)
	return dir, err
}

func TestModesAndLinksComeBack(t *testing.T) {
	dir, err := extract(t, pack(t, tar.Header{Name: "box/", Typeflag: tar.TypeDir, Mode: 0o750}, file("box/a/run"), link("box/out", "../..")))
	require.NoError(t, err)
	for name, want := range map[string]string{"box": "drwxr-x---", "box/a/run": "-rwxr-x--x"} {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Equal(t, want, info.Mode().String())
	}
	target, err := os.Readlink(filepath.Join(dir, "box", "out"))
	require.NoError(t, err)
	require.Equal(t, "../..", target)
}

func TestEntriesThatNoBackupHasAreRefused(t *testing.T) {
	for name, entries := range map[string][]tar.Header{
		"parent":              {file("../x")},
		"link as the store":   {link("store", "..")},
		"link in the store":   {link("store/000001.vlog", "../../x")},
		"file through a link": {file("store/x"), link("box/l", "../store"), file("box/l/y")},
		"file over a link":    {link("box/l", "../x"), file("box/l")},
		"hard link":           {file("a"), {Name: "b", Typeflag: tar.TypeLink, Linkname: "a"}},
	} {
		_, err := extract(t, pack(t, entries...))
		require.Error(t, err, name)
	}
}

func TestEveryShorterArchiveIsRefused(t *testing.T) {
	whole := pack(t, file("a"), file("b/c"))
	for size := range len(whole) {
		_, err := extract(t, whole[:size])
		require.Error(t, err, "%d of %d bytes", size, len(whole))
	}
}

func FuzzEntriesStayInside(f *testing.F) {
	f.Add("box/l", "../..", "box/l/x")
	f.Add("box/l", "a", "box/a/../../../x")
	f.Fuzz(func(t *testing.T, linkName, target, fileName string) {
		entries := []tar.Header{link(linkName, target), file(fileName)}
		for _, header := range entries {
			if tar.NewWriter(&bytes.Buffer{}).WriteHeader(&header) != nil || os.IsPathSeparator((" " + fileName)[len(fileName)]) {
				t.Skip("tar cannot hold it")
			}
		}
		_, _ = extract(t, pack(t, entries...))
	})
}
