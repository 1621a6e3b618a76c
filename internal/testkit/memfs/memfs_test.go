package memfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/tier"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, fsys vfs.FS, path string) vfs.File {
	t.Helper()
	f, err := fsys.Open(path, vfs.Write|vfs.Create)
	must(t, err)
	return f
}

func write(f vfs.File, data string) error {
	_, err := f.WriteAt([]byte(data), 0)
	return err
}

func contents(m *memfs.FS) string {
	var files []string
	for _, path := range m.Files() {
		data, _ := m.ReadFile(path)
		files = append(files, fmt.Sprintf("%s=%s", path, data))
	}
	return strings.Join(files, " ")
}

// wantOutcomes checks the set of states that power cuts leave, of which the
// first is the one that keeps only what was synced.
func wantOutcomes(t *testing.T, m *memfs.FS, want ...string) {
	t.Helper()
	if got := contents(m.Crash(nil)); got != want[0] {
		t.Errorf("what was synced is %q, want %q", got, want[0])
	}
	seen := map[string]bool{}
	for seed := range uint64(200) {
		seen[contents(m.Crash(rand.New(rand.NewPCG(seed, 0))))] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Errorf("power cuts leave %q, want %q", got, want)
	}
}

func TestNamesAndContentsAreSyncedApart(t *testing.T) {
	m := memfs.New()
	f := open(t, m, "/a")
	must(t, write(f, "one"))
	wantOutcomes(t, m, "", "/a=", "/a=one")
	must(t, f.Sync())
	wantOutcomes(t, m, "", "/a=one")
	must(t, m.SyncDir("/"))
	wantOutcomes(t, m, "/a=one")
	must(t, write(f, "two"), f.Truncate(2))
	wantOutcomes(t, m, "/a=one", "/a=two", "/a=on", "/a=tw")
}

func TestUnsyncedDirectoryTakesItsFilesWithIt(t *testing.T) {
	m := memfs.New()
	must(t, m.Mkdir("/d"), open(t, m, "/d/a").Close(), m.SyncDir("/d"))
	wantOutcomes(t, m, "", "/d/a=")
}

func TestRenameIsAtomic(t *testing.T) {
	m := memfs.New()
	must(t, m.WriteFile("/d/a", []byte("x")), m.WriteFile("/e/c", []byte("y")))
	must(t, m.Rename("/d/a", "/d/b"), m.Rename("/d/b", "/e/c"))
	wantOutcomes(t, m, "/d/a=x /e/c=y", "/d/b=x /e/c=y", "/e/c=x")
	must(t, m.SyncDir("/e"))
	wantOutcomes(t, m, "/e/c=x")
}

func TestUnrelatedChangesAreReordered(t *testing.T) {
	m := memfs.New()
	must(t, m.WriteFile("/a", nil), m.Link("/a", "/b"), m.Remove("/a"))
	wantOutcomes(t, m, "/a=", "/a= /b=", "/b=", "")
}

func TestWritesTearAndSeedsRepeat(t *testing.T) {
	m := memfs.New()
	for _, path := range []string{"/a", "/b", "/c"} {
		must(t, m.WriteFile(path, bytes.Repeat([]byte("o"), 4096)), write(open(t, m, path), strings.Repeat("n", 4096)))
	}
	torn := false
	for seed := range uint64(20) {
		crash := func() string { return contents(m.Crash(rand.New(rand.NewPCG(seed, 0)))) }
		got := crash()
		if got != crash() {
			t.Errorf("seed %d does not repeat", seed)
		}
		torn = torn || strings.Contains(got, "on")
	}
	if !torn {
		t.Error("no write was torn")
	}
}

func TestCloneIsSeparateAndNoMoreDurable(t *testing.T) {
	m := memfs.New()
	f := open(t, m, "/a")
	must(t, write(f, "one"), m.Link("/a", "/b"))
	clone := m.Clone()
	must(t, write(f, "two"), f.Sync(), m.SyncDir("/"))
	if got := contents(clone); got != "/a=one /b=one" || clone.OpenFiles() != 0 {
		t.Errorf("the clone has %q, and %d files open", got, clone.OpenFiles())
	}
	must(t, write(open(t, clone, "/a"), "O"), clone.SyncDir("/"))
	if got := contents(clone) + ", " + contents(m); got != "/a=One /b=One, /a=two /b=two" {
		t.Errorf("the clone and the original have %q", got)
	}
	if got := contents(clone.Crash(nil)); got != "/a= /b=" {
		t.Errorf("the clone has synced %q", got)
	}
}

func TestCapacity(t *testing.T) {
	m := memfs.New()
	m.SetCapacity(10)
	a, b := open(t, m, "/a"), open(t, m, "/b")
	must(t, a.Reserve(8), write(a, "12345678"), m.Link("/a", "/c"), m.Remove("/a"), m.Remove("/c"))
	for _, err := range []error{write(b, "123"), b.Reserve(3), b.Truncate(3)} {
		if !errors.Is(err, tier.ErrNoSpace) {
			t.Errorf("growing past the capacity gives %v", err)
		}
	}
	must(t, a.Close(), write(b, "123"))
	if m.Usage() != 3 || m.OpenFiles() != 1 {
		t.Errorf("%d bytes are used and %d files open, want 3 and 1", m.Usage(), m.OpenFiles())
	}
}

func TestInterceptFailsEveryOperation(t *testing.T) {
	m, broken := memfs.New(), errors.New("broken")
	must(t, m.WriteFile("/a", []byte("data")))
	var kinds []string
	fsys := memfs.Intercept(m, func(op memfs.Op) error {
		if kinds = append(kinds, op.Kind); len(kinds) == 1 {
			return nil
		}
		return broken
	})
	f := open(t, fsys, "/a")
	_, openErr := fsys.Open("/b", vfs.Create)
	_, dirErr := fsys.ReadDir("/")
	_, readErr := f.ReadAt(make([]byte, 1), 0)
	_, sizeErr := f.Size()
	f.TryLock(0, 1)
	for i, err := range []error{
		openErr, dirErr, readErr, sizeErr, fsys.Mkdir("/d"), fsys.Rename("/a", "/b"), fsys.Link("/a", "/b"), fsys.Remove("/a"),
		fsys.SyncDir("/"), write(f, "x"), f.Truncate(1), f.Reserve(9), f.Sync(), f.Close(),
	} {
		if !errors.Is(err, broken) {
			t.Errorf("operation %d gives %v", i, err)
		}
	}
	want := "open open readdir read size lock mkdir rename link remove syncdir write truncate reserve sync close"
	if got := strings.Join(kinds, " "); got != want {
		t.Errorf("the hook saw %q, want %q", got, want)
	}
	if got := contents(m); got != "/a=data" || m.OpenFiles() != 0 {
		t.Errorf("failed operations left %q, and %d files open", got, m.OpenFiles())
	}
}
