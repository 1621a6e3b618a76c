package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
)

// onBoth holds the double to the behaviour of the real file system.
func onBoth(t *testing.T, test func(t *testing.T, fsys vfs.FS, at func(name string) string)) {
	if runtime.GOOS == "windows" {
		t.Skip("these are the rules of POSIX")
	}
	for name, fsys := range map[string]vfs.FS{"os": vfs.OS{}, "memory": memfs.New()} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "a", "b")
			must(t, vfs.MkdirAll(fsys, dir), vfs.MkdirAll(fsys, dir))
			test(t, fsys, func(name string) string { return filepath.Join(dir, name) })
		})
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, fsys vfs.FS, path string, mode vfs.Mode) vfs.File {
	t.Helper()
	f, err := fsys.Open(path, mode)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func errorOf[T any](_ T, err error) error { return err }

func wantContents(t *testing.T, f vfs.File, want string) {
	t.Helper()
	buf := make([]byte, len(want)+1)
	n, err := f.ReadAt(buf, 0)
	if size, _ := f.Size(); string(buf[:n]) != want || !errors.Is(err, io.EOF) || size != int64(n) {
		t.Errorf("a file of size %d reads as %q and %v, want %q", size, buf[:n], err, want)
	}
}

func TestErrors(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, at func(string) string) {
		must(t, fsys.Mkdir(at("full")), fsys.Mkdir(at("empty")), fsys.Mkdir(at("other")))
		file, missing := at("full/file"), at("missing")
		open(t, fsys, file, vfs.Write|vfs.Create)
		for what, c := range map[string]struct{ got, want error }{
			"open missing":       {errorOf(fsys.Open(missing, vfs.Write)), fs.ErrNotExist},
			"open exclusive":     {errorOf(fsys.Open(file, vfs.Create|vfs.Exclusive)), fs.ErrExist},
			"open below a file":  {errorOf(fsys.Open(file+"/x", 0)), vfs.ErrNotDir},
			"read a directory":   {errorOf(open(t, fsys, at("full"), 0).ReadAt(make([]byte, 1), 0)), syscall.EISDIR},
			"write read-only":    {errorOf(open(t, fsys, file, 0).WriteAt([]byte("x"), 0)), syscall.EBADF},
			"mkdir twice":        {fsys.Mkdir(at("full")), fs.ErrExist},
			"mkdir too deep":     {fsys.Mkdir(missing + "/x"), fs.ErrNotExist},
			"link over":          {fsys.Link(file, file), fs.ErrExist},
			"link missing":       {fsys.Link(missing, at("x")), fs.ErrNotExist},
			"rename missing":     {fsys.Rename(missing, at("x")), fs.ErrNotExist},
			"rename over full":   {fsys.Rename(at("other"), at("full")), fs.ErrExist},
			"rename over empty":  {fsys.Rename(at("other"), at("empty")), fs.ErrExist},
			"rename into itself": {fsys.Rename(at("other"), at("other/x")), syscall.EINVAL},
			"remove full":        {fsys.Remove(at("full")), fs.ErrExist},
			"remove missing":     {fsys.Remove(missing), fs.ErrNotExist},
			"list a file":        {errorOf(fsys.ReadDir(file)), vfs.ErrNotDir},
			"list missing":       {errorOf(fsys.ReadDir(missing)), fs.ErrNotExist},
			"sync missing":       {fsys.SyncDir(missing), fs.ErrNotExist},
		} {
			if !errors.Is(c.got, c.want) {
				t.Errorf("%s gives %v, want %v", what, c.got, c.want)
			}
		}
	})
}

func TestFilesOutliveTheirNames(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, at func(string) string) {
		f := open(t, fsys, at("a"), vfs.Write|vfs.Create)
		open(t, fsys, at("c"), vfs.Write|vfs.Create)
		must(t, fsys.Link(at("a"), at("b")), fsys.Rename(at("b"), at("c")), fsys.Remove(at("a")))
		must(t, errorOf(f.WriteAt([]byte("data"), 2)), f.Reserve(3), f.Sync())
		wantContents(t, open(t, fsys, at("c"), vfs.Write|vfs.Create), "\x00\x00data")
		must(t, fsys.Remove(at("c")), f.Truncate(3), f.Truncate(4))
		wantContents(t, f, "\x00\x00d\x00")
		if must(t, f.Close()); !errors.Is(f.Sync(), fs.ErrClosed) {
			t.Error("a closed file still works")
		}
	})
}

func TestUncachedTransfersOfAnyAlignment(t *testing.T) {
	const block = 32 * vfs.Align
	data, got := make([]byte, 3*block+100), make([]byte, 4*block)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	if !vfs.Aligned(data[:block]) || !vfs.Aligned(got) || vfs.Aligned(data) || vfs.Aligned(data[1:1+block]) {
		t.Fatal("large allocations start on a page, but Aligned disagrees")
	}
	onBoth(t, func(t *testing.T, fsys vfs.FS, at func(string) string) {
		f := open(t, fsys, at("file"), vfs.Write|vfs.Create|vfs.Uncached)
		ranges := [][2]int{{2 * block, 3 * block}, {block + 1, 2 * block}, {0, block}, {block, block + 1}, {3 * block, len(data)}}
		for _, r := range ranges {
			must(t, errorOf(f.WriteAt(data[r[0]:r[1]], int64(r[0]))))
		}
		must(t, f.Sync())
		for _, r := range append(ranges, [2]int{0, len(got)}) {
			clear(got)
			n, err := f.ReadAt(got[r[0]:r[1]], int64(r[0]))
			want := data[r[0]:min(r[1], len(data))]
			if !bytes.Equal(got[r[0]:][:n], want) || err != nil && (!errors.Is(err, io.EOF) || r[1] <= len(data)) {
				t.Errorf("reading %v gives %d bytes and %v", r, n, err)
			}
		}
	})
}

func TestRangeLocks(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("there are no range locks here")
	}
	onBoth(t, func(t *testing.T, fsys vfs.FS, at func(string) string) {
		a, b := open(t, fsys, at("file"), vfs.Write|vfs.Create), open(t, fsys, at("file"), vfs.Write)
		try := func(f vfs.File, off, n int64, want bool) func() {
			t.Helper()
			unlock, ok := f.TryLock(off, n)
			if ok != want {
				t.Fatalf("TryLock(%d, %d) is %v", off, n, ok)
			}
			return unlock
		}
		unlock := try(a, 10, 10, true)
		try(b, 19, 5, false)
		try(b, 20, 5, true)
		unlock()
		try(b, 10, 5, true)
		try(a, 0, 100, false)
		must(t, b.Close())
		try(a, 0, 100, true)
	})
}

func TestMkdirAllIsDurable(t *testing.T) {
	for _, unsynced := range []string{"/elsewhere", "/a"} {
		m := memfs.New()
		must(t, m.Mkdir(unsynced), vfs.MkdirAll(m, "/a"), errorOf(m.Crash(nil).ReadDir("/a")))
	}
	m := memfs.New()
	must(t, vfs.MkdirAll(m, "/a/b/c"), errorOf(m.Crash(nil).ReadDir("/a/b/c")))
}

func TestSameFile(t *testing.T) {
	dir, fsys := t.TempDir(), vfs.OS{}
	in := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(os.WriteFile(in("a"), nil, 0o600), os.WriteFile(in("twin"), nil, 0o600), fsys.Link(in("a"), in("link"))); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"link": true, "twin": false, "missing": false} {
		if got := fsys.SameFile(in("a"), in(name)); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
