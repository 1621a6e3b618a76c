package vfs_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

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
