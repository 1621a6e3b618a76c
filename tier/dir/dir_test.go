package dir_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/dir"
	"github.com/cairnckpt/cairn/tier/tiertest"
)

func open(t *testing.T, path string, opts dir.Options) tier.Store {
	t.Helper()
	store, err := dir.Open(path, opts)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestConformance(t *testing.T) {
	tiertest.Run(t, func(t *testing.T) tier.Store {
		return open(t, filepath.Join(t.TempDir(), "not", "yet"), dir.Options{})
	})
}

func TestEmptyPathIsRefused(t *testing.T) {
	if _, err := dir.Open("", dir.Options{}); !errors.Is(err, tier.ErrUnusable) {
		t.Errorf("Open gives %v", err)
	}
}

func TestRelativePathStaysPut(t *testing.T) {
	first := t.TempDir()
	t.Chdir(first)
	store := open(t, "run", dir.Options{})
	t.Chdir(t.TempDir())
	if err := store.Create(t.Context(), "object", tier.Bytes(nil)); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(first, "run", "object")); err != nil {
		t.Error(err)
	}
}

func TestPermissions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	unmasked := filepath.Join(t.TempDir(), "unmasked")
	if err := os.Mkdir(unmasked, 0o777); err != nil {
		t.Fatal(err)
	}
	stat, err := os.Stat(unmasked)
	if err != nil {
		t.Fatal(err)
	}
	for shared, allowed := range map[bool]fs.FileMode{false: 0o700, true: stat.Mode().Perm()} {
		root := filepath.Join(t.TempDir(), "run")
		store := open(t, root, dir.Options{Shared: shared})
		_, err := store.Swap(t.Context(), "record", "", nil)
		err = errors.Join(err, store.Create(t.Context(), "a/object", tier.Bytes(nil)))
		err = errors.Join(err, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if err != nil {
				return err
			}
			want := allowed
			if !info.IsDir() {
				want &^= 0o111
			}
			if got := info.Mode().Perm(); got != want {
				t.Errorf("with Shared %v, %s has mode %v, want %v", shared, path, got, want)
			}
			return nil
		}))
		if err != nil {
			t.Fatal(err)
		}
	}
}
