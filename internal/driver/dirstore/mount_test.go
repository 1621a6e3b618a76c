package dirstore_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/driver/dirstore"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/tier"
)

// retransmitting is NFS that loses each first reply, and reports the second.
type retransmitting struct{ vfs.FS }

func twice(do func() error) error {
	if err := do(); err != nil {
		return err
	}
	return do()
}

func (f retransmitting) Mkdir(path string) error {
	return twice(func() error { return f.FS.Mkdir(path) })
}

func (f retransmitting) Remove(path string) error {
	return twice(func() error { return f.FS.Remove(path) })
}

func (f retransmitting) Link(from, to string) error {
	return twice(func() error { return f.FS.Link(from, to) })
}

func (f retransmitting) Rename(from, to string) error {
	return twice(func() error { return f.FS.Rename(from, to) })
}

func TestRetransmittedRequests(t *testing.T) {
	forEachTransition(t, func(t *testing.T, tr transition) {
		m := tr.before(t)
		must(t, tr.write(open(retransmitting{m})))
		if tr.state(t, m.Crash(nil), "after the write") != tr.new || strings.Contains(strings.Join(m.Files(), ""), ".tmp-") {
			t.Errorf("the write is lost, or left litter in %q", m.Files())
		}
	})

	s := dirstore.New(retransmitting{vfs.OS{}}, t.TempDir())
	must(t, create(s, "object", "data"), update(s, "record", "one"), update(s, "record", "two"))
	want(t, load, s, "record", "two")
}

func TestRenameThatFailsAndLandsLater(t *testing.T) {
	m := transition{old: "old"}.before(t)
	var late memfs.Op
	err := update(open(memfs.Intercept(m, func(op memfs.Op) error {
		if op.Kind == memfs.OpRename {
			late = op
			return syscall.ETIMEDOUT
		}
		return nil
	})), name, "new")
	if !errors.Is(err, syscall.ETIMEDOUT) {
		t.Fatalf("Swap gives %v", err)
	}
	must(t, m.Rename(late.Path, late.NewPath))
	want(t, load, open(m), name, "new")
}

func TestClientThatRemembersMissingNames(t *testing.T) {
	m := memfs.New()
	must(t, create(open(m), "a/b/object", "data"), update(open(m), "a/b/record", "data"))
	client := func() tier.Store {
		stale := true
		return open(memfs.Intercept(m, func(op memfs.Op) error {
			path := filepath.ToSlash(op.Path)
			if stale = stale && path != root; stale && strings.HasPrefix(path, root) {
				return fs.ErrNotExist
			}
			return nil
		}))
	}
	want(t, read, client(), "a/b/object", "data")
	want(t, load, client(), "a/b/record", "data")
	want(t, list, client(), "a", "b/")
}

func TestMountWithoutLinks(t *testing.T) {
	for _, cause := range []error{syscall.EPERM, syscall.ENOSYS, syscall.EOPNOTSUPP, syscall.Errno(524)} {
		m := memfs.New()
		s := open(memfs.Intercept(m, func(op memfs.Op) error {
			if op.Kind == memfs.OpLink {
				return cause
			}
			return nil
		}))
		refused := func(err error) {
			t.Helper()
			if !errors.Is(err, tier.ErrUnusable) || errors.Is(err, tier.ErrDenied) || !strings.Contains(err.Error(), "Blob URL") {
				t.Errorf("%v from link gives %v", cause, err)
			}
		}
		refused(create(s, name, "data"))
		refused(update(s, name, "data"))
		if entries, _ := m.ReadDir("/"); len(entries) > 0 {
			t.Errorf("refused writes left %v", entries)
		}

		must(t, update(open(m), name, "copied here"))
		refused(update(s, name, "data"))
		want(t, load, s, name, "copied here")
	}
}

func TestReadOnlyMount(t *testing.T) {
	m := memfs.New()
	must(t, create(open(m), "object", "data"), update(open(m), "record", "data"))
	for _, cause := range []error{syscall.EROFS, syscall.EACCES} {
		s := open(memfs.Intercept(m, func(op memfs.Op) error {
			switch op.Kind {
			case memfs.OpOpen, memfs.OpReadDir, memfs.OpRead, memfs.OpSize, memfs.OpClose:
				if op.Mode&vfs.Write == 0 {
					return nil
				}
			}
			return cause
		}))
		want(t, read, s, "object", "data")
		want(t, load, s, "record", "data")
		want(t, list, s, "", "object:4 record:0")
		for _, err := range []error{create(s, "new", ""), update(s, "record", ""), s.Remove(t.Context(), "record")} {
			if !errors.Is(err, tier.ErrDenied) {
				t.Errorf("a write gives %v", err)
			}
		}
	}
}

// withoutFileIDs is like a Windows volume whose listings give every file the same
// identity.
type withoutFileIDs struct{ vfs.FS }

type anonymousInfo struct{ fs.FileInfo }

func (anonymousInfo) Sys() any { return 0 }

func (f withoutFileIDs) ReadDir(path string) ([]fs.DirEntry, error) {
	entries, err := f.FS.ReadDir(path)
	for i, entry := range entries {
		info, _ := entry.Info()
		entries[i] = fs.FileInfoToDirEntry(anonymousInfo{info})
	}
	return entries, err
}

func TestCreateLosesARaceOnAVolumeWithoutFileIDs(t *testing.T) {
	m := memfs.New()
	loser := open(withoutFileIDs{m})
	err := loser.Create(t.Context(), "seat", func(yield func(tier.Part, error) bool) {
		yield(tier.Part{Data: []byte("loser")}, create(open(m), "seat", "winner"))
	})
	if !errors.Is(err, tier.ErrExists) {
		t.Errorf("got %v, want %v", err, tier.ErrExists)
	}
	want(t, read, loser, "seat", "winner")
}
