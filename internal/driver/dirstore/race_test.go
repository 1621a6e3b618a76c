package dirstore_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/tier"
)

// interleave calls test once for each operation that it makes on the store, and
// has rival run to its end just before that operation.
func interleave(t *testing.T, before func(*testing.T) *memfs.FS, rival func(tier.Store), test func(*memfs.FS, tier.Store)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var ops atomic.Int64
		for at := int64(1); at <= ops.Swap(0)+1; at++ {
			m := before(t)
			test(m, open(memfs.Intercept(m, func(memfs.Op) error {
				if ops.Add(1) == at {
					rival(open(m))
				}
				return nil
			})))
			if t.Failed() {
				t.Fatalf("the rival ran before operation %d", at)
			}
		}
	})
}

func TestDirectoryRemovedUnderAWrite(t *testing.T) {
	forEachTransition(t, func(t *testing.T, tr transition) {
		interleave(t, tr.before, func(s tier.Store) {
			if err := s.Remove(t.Context(), "a/b", "a"); err != nil {
				t.Error(err)
			}
		}, func(m *memfs.FS, s tier.Store) {
			if err := tr.write(s); err != nil {
				t.Errorf("the write gives %v", err)
			} else if tr.state(t, m.Crash(nil), "after the write") != tr.new || m.OpenFiles() > 0 {
				t.Errorf("the write is lost, or left one of %d files open", m.OpenFiles())
			}
		})
	})
}

func TestOneOfTwoWritersWins(t *testing.T) {
	for _, tr := range transitions()[:3] {
		var old tier.Version
		write, refusal := func(s tier.Store, data string) error {
			_, err := s.Swap(t.Context(), name, old, []byte(data))
			return err
		}, tier.ErrConflict
		if tr.title == "create" {
			write, refusal = func(s tier.Store, data string) error { return create(s, name, data) }, tier.ErrExists
		}
		var rivalErr error
		interleave(t, func(t *testing.T) *memfs.FS {
			m := tr.before(t)
			_, old, _ = open(m).Load(t.Context(), name, "")
			rivalErr = refusal
			return m
		}, func(s tier.Store) { rivalErr = write(s, "rival") }, func(m *memfs.FS, s tier.Store) {
			switch err := write(s, "mine"); {
			case err == nil && errors.Is(rivalErr, refusal):
				want(t, tr.get, open(m.Crash(nil)), name, "mine")
			case rivalErr == nil && errors.Is(err, refusal):
				want(t, tr.get, open(m.Crash(nil)), name, "rival")
			default:
				t.Errorf("%s: the writers got %v and %v", tr.title, err, rivalErr)
			}
			if len(m.Files()) > 3 { // a head, a version and a reserve
				t.Errorf("%s: the writers left %q", tr.title, m.Files())
			}
		})
	}
}

func TestRecordReplacedUnderALoadOrASwap(t *testing.T) {
	before := transition{old: "old"}.before
	for _, rival := range []func(tier.Store) error{
		func(s tier.Store) error { return update(s, name, "rival") },
		func(s tier.Store) error { return errors.Join(s.Remove(t.Context(), name), update(s, name, "rival")) },
	} {
		var replaced bool
		interleave(t, before, func(s tier.Store) { replaced = rival(s) == nil }, func(m *memfs.FS, s tier.Store) {
			replaced = false
			if err := update(s, name, "mine"); err != nil && !errors.Is(err, tier.ErrConflict) {
				t.Errorf("Load and Swap give %v", err)
			}
			if got, err := load(open(m), name); err != nil || got != "mine" && (got != "rival" || !replaced) {
				t.Errorf("the record is %q, %v", got, err)
			}
		})
	}
}

// tornListing lets a swap run in the middle of each of the next few reads of a
// directory, which then show what tear makes of the states before and after.
type tornListing struct {
	vfs.FS
	left int
	tear func(before, after []fs.DirEntry) []fs.DirEntry
}

func (f *tornListing) ReadDir(path string) ([]fs.DirEntry, error) {
	before, err := f.FS.ReadDir(path)
	if f.left == 0 || err != nil {
		return before, err
	}
	f.left--
	swapErr := update(open(f.FS), name, fmt.Sprint(f.left, " left"))
	after, err := f.FS.ReadDir(path)
	return f.tear(before, after), errors.Join(swapErr, err)
}

func TestListingThatRacesWithTheHead(t *testing.T) {
	// Listings are sorted: the head, then its version.
	for _, tear := range []func(before, after []fs.DirEntry) []fs.DirEntry{
		func(_, after []fs.DirEntry) []fs.DirEntry { return after[1:] },
		func(before, after []fs.DirEntry) []fs.DirEntry { return append(before, after...) },
		func(before, _ []fs.DirEntry) []fs.DirEntry { return before },
		func(_, after []fs.DirEntry) []fs.DirEntry { return after[:1] },
	} {
		synctest.Test(t, func(t *testing.T) {
			want(t, load, open(&tornListing{transition{old: "old"}.before(t), 50, tear}), name, "0 left")
		})
	}
}

func TestRemoveKeepsFilesThatAreNotTheStores(t *testing.T) {
	m := memfs.New()
	must(t, m.WriteFile(root+"/dir/.notes", nil), m.WriteFile(root+"/dir/.tmp-X", nil), open(m).Remove(t.Context(), "dir"))
	if got := strings.Join(m.Files(), " "); got != root+"/dir/.notes" {
		t.Errorf("the disk holds %q", got)
	}
}
