package dirstore_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/driver/dirstore"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/tiertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const root = "/mnt/runs/one"

func open(fsys vfs.FS) *dirstore.Store { return dirstore.New(fsys, root) }

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func create(s tier.Store, name, data string) error {
	return s.Create(context.Background(), name, tier.Bytes([]byte(data)))
}

func read(s tier.Store, name string) (string, error) {
	r, err := s.Read(context.Background(), name, 0, -1)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(r)
	return string(data), errors.Join(err, r.Close())
}

func load(s tier.Store, name string) (string, error) {
	data, _, err := s.Load(context.Background(), name, "")
	return string(data), err
}

// update swaps a record from whatever version it has.
func update(s tier.Store, name, data string) error {
	_, version, err := s.Load(context.Background(), name, "")
	if err == nil || errors.Is(err, tier.ErrNotFound) {
		_, err = s.Swap(context.Background(), name, version, []byte(data))
	}
	return err
}

// list describes a directory as "dir/ name:size".
func list(s tier.Store, dir string) (string, error) {
	var entries []string
	for info, err := range s.List(context.Background(), dir) {
		switch {
		case err != nil:
			return "", err
		case info.Dir:
			entries = append(entries, info.Name+"/")
		default:
			entries = append(entries, fmt.Sprint(info.Name, ":", info.Size))
		}
	}
	slices.Sort(entries)
	return strings.Join(entries, " "), nil
}

func want(t *testing.T, get func(tier.Store, string) (string, error), s tier.Store, name, want string) {
	t.Helper()
	if got, err := get(s, name); got != want || err != nil {
		t.Errorf("%q gives %.60q and %v, want %.60q", name, got, err, want)
	}
}

func errorOf(_ string, err error) error { return err }

func everyCall(s tier.Store) map[string]error {
	_, swapErr := s.Swap(context.Background(), "record", "", nil)
	return map[string]error{
		"Create":        create(s, "object", ""),
		"Create in dir": create(s, "dir/object", ""),
		"Read":          errorOf(read(s, "dir/object")),
		"List":          errorOf(list(s, "")),
		"List of dir":   errorOf(list(s, "dir")),
		"Remove":        s.Remove(context.Background(), "object"),
		"Load":          errorOf(load(s, "record")),
		"Swap":          swapErr,
	}
}

// Package dir runs the suite on the real file system.
func TestConformance(t *testing.T) {
	tiertest.Run(t, func(t *testing.T) tier.Store {
		m := memfs.New()
		t.Cleanup(func() {
			if m.OpenFiles() > 0 || strings.Contains(fmt.Sprint(m.Files()), ".tmp-") {
				t.Errorf("%d files are open, among %q", m.OpenFiles(), m.Files())
			}
		})
		return open(m)
	})
}

func TestReadingCreatesNothing(t *testing.T) {
	m := memfs.New()
	s := open(m)
	want(t, list, s, "", "")
	must(t, s.Remove(t.Context(), "a/b"))
	for _, err := range []error{errorOf(read(s, "a/b")), errorOf(load(s, "a/b"))} {
		if !errors.Is(err, tier.ErrNotFound) {
			t.Errorf("an empty store gives %v", err)
		}
	}
	if entries, _ := m.ReadDir("/"); len(entries) > 0 {
		t.Errorf("reading made %v", entries)
	}
}

func TestRootThatIsAFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows reports a path through a file as missing")
	}
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	for _, root := range []string{file, filepath.Join(file, "below")} {
		for call, err := range everyCall(dirstore.New(vfs.OS{}, root)) {
			if !errors.Is(err, tier.ErrUnusable) || errors.Is(err, tier.ErrNotFound) {
				t.Errorf("%s in %s gives %v", call, root, err)
			}
		}
	}
}

func TestErrorsAreTypedAndNeverMissing(t *testing.T) {
	for cause, want := range map[error]error{syscall.EACCES: tier.ErrDenied, syscall.EIO: syscall.EIO} {
		for call, err := range everyCall(open(memfs.Intercept(memfs.New(), func(memfs.Op) error { return cause }))) {
			if !errors.Is(err, want) || errors.Is(err, tier.ErrNotFound) {
				t.Errorf("%s gives %v, want %v", call, err, want)
			}
		}
	}
}

func TestProducersErrorIsNotTheStores(t *testing.T) {
	err := open(memfs.New()).Create(t.Context(), "a", func(yield func(tier.Part, error) bool) { yield(tier.Part{}, fs.ErrPermission) })
	if !errors.Is(err, fs.ErrPermission) || errors.Is(err, tier.ErrDenied) {
		t.Errorf("Create gives %v", err)
	}
}

func TestFullDiskCostsNothing(t *testing.T) {
	m := memfs.New()
	s := open(m)
	must(t, update(s, "record", "old"))
	m.SetCapacity(10)
	large := strings.Repeat("x", 11)
	for _, err := range []error{create(s, "object", large), update(s, "record", large), update(s, "other", large)} {
		if !errors.Is(err, tier.ErrNoSpace) {
			t.Errorf("a full disk gives %v", err)
		}
	}
	want(t, load, s, "record", "old")
	if len(m.Files()) != 2 {
		t.Errorf("the disk holds %q", m.Files())
	}
}

func TestNamesThatLookLikeRecords(t *testing.T) {
	s := open(memfs.New())
	must(t, update(s, "a", "record"), update(s, "b.record", "odd record"))
	must(t, create(s, "a.record", "1"), create(s, "a.record_", "22"), create(s, "b.record/c", "333"))
	want(t, list, s, "", "a.record:1 a.record_:2 a:0 b.record/ b.record:0")
	want(t, list, s, "b.record", "c:3")
	want(t, load, s, "b.record", "odd record")
	must(t, s.Remove(t.Context(), "a.record"))
	want(t, load, s, "a", "record")
	want(t, read, s, "a.record_", "22")
}

func TestDirectoriesAreNotObjects(t *testing.T) {
	s := dirstore.New(vfs.OS{}, t.TempDir())
	must(t, create(s, "dir/object", ""))
	for _, name := range []string{"dir", "dir/object/below"} {
		if _, err := read(s, name); !errors.Is(err, tier.ErrNotFound) && runtime.GOOS != "windows" {
			t.Errorf("Read %s gives %v", name, err)
		}
	}
}

func TestListFollowsSymbolicLinks(t *testing.T) {
	dir := t.TempDir()
	s := dirstore.New(vfs.OS{}, dir)
	must(t, create(s, "a/object", "123"))
	for link, target := range map[string]string{"b": "a", "c": "a/object", "d": "nowhere"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Skip(err)
		}
	}
	want(t, list, s, "", "a/ b/ c:3")
}

func TestDamagedRecordIsAnErrorUntilRemoved(t *testing.T) {
	const dir = root + "/record.record"
	for name, damage := range map[string]func(m *memfs.FS, head, version string) error{
		"no head":    func(m *memfs.FS, head, _ string) error { return m.Remove(head) },
		"no version": func(m *memfs.FS, _, version string) error { return m.Remove(version) },
		"no files":   func(m *memfs.FS, head, version string) error { return errors.Join(m.Remove(head), m.Remove(version)) },
		"two heads": func(m *memfs.FS, _, _ string) error {
			return errors.Join(m.WriteFile(dir+"/head-9-X", nil), m.WriteFile(dir+"/v-9-X", nil))
		},
		"a file": func(m *memfs.FS, _, _ string) error {
			return errors.Join(m.Rename(dir, "/elsewhere"), m.WriteFile(dir, nil))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := memfs.New()
			s := open(m)
			version, err := s.Swap(t.Context(), "record", "", []byte("data"))
			must(t, err, damage(m, dir+"/head-"+string(version), dir+"/v-"+string(version)))
			for _, have := range []tier.Version{"", version} {
				_, _, loadErr := s.Load(t.Context(), "record", have)
				_, swapErr := s.Swap(t.Context(), "record", have, nil)
				for _, err := range []error{loadErr, swapErr} {
					if errors.Is(err, tier.ErrNotFound) || !strings.Contains(fmt.Sprint(err), "damaged") {
						t.Errorf("a record with %s gives %v", name, err)
					}
				}
			}
			must(t, s.Remove(t.Context(), "record"), update(s, "record", "repaired"))
			want(t, load, s, "record", "repaired")
		})
	}
}
