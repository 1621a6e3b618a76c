package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/cairnckpt/cairn/tier"
)

func create(t *testing.T, path string) File {
	t.Helper()
	f, err := OS{}.Open(path, Write|Create|Exclusive)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func TestAnOpenFileCanBeRenamedAndRemoved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	create(t, path)
	if err := errors.Join(OS{}.Rename(path, path+"2"), OS{}.Remove(path+"2")); err != nil {
		t.Error(err)
	}
}

func TestARenameFailsWhileARivalIsHalfwayThroughItsOwn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "head")
	create(t, path)
	rival, err := openHandle(path, windows.DELETE, windows.FILE_SHARE_DELETE, windows.OPEN_EXISTING)
	if err != nil {
		t.Fatal(err)
	}
	whileHeld := OS{}.Rename(path, path+"2")
	if err := errors.Join(windows.CloseHandle(rival), OS{}.Rename(path, path+"2")); whileHeld == nil || err != nil {
		t.Errorf("it gave %v, and afterwards %v", whileHeld, err)
	}
}

func TestWhatCannotBeReachedIsNotMissing(t *testing.T) {
	dir := t.TempDir()
	create(t, filepath.Join(dir, "file"))
	for path, missing := range map[string]bool{
		filepath.Join(dir, "no", "such"): true, filepath.Join(dir, "file", "below"): false, `Q:\run`: false, `\\127.0.0.1\no-such-share\run`: false,
	} {
		_, openErr := OS{}.Open(path, 0)
		_, listErr := OS{}.ReadDir(path)
		for _, err := range []error{openErr, listErr} {
			if err == nil || errors.Is(err, fs.ErrNotExist) != missing {
				t.Errorf("%s gives %v", path, err)
			}
		}
	}
}

func TestAFullDiskIsOutOfSpace(t *testing.T) {
	disk := os.Getenv("CAIRN_SMALL_DISK")
	if disk == "" {
		t.Skip("scripts/rigs/wine.sh runs this")
	}
	if _, err := create(t, filepath.Join(disk, "large")).WriteAt(make([]byte, 2<<20), 0); !errors.Is(err, tier.ErrNoSpace) {
		t.Errorf("got %v", err)
	}
}
