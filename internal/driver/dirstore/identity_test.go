package dirstore_test

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/tier"
)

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
