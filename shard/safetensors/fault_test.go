package safetensors

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var errInjected = errors.New("injected failure")

// hookedDisk calls before ahead of each operation, which fails if it does.
func hookedDisk(before func(op string) error) disk {
	do := func(op string, run func() error) error {
		if err := before(op); err != nil {
			return err
		}
		return run()
	}
	return disk{
		create: func(path string) (newFile, error) {
			f := hookedFile{before: before}
			err := do("create", func() (err error) { f.newFile, err = osDisk(false).create(path); return err })
			return f, err
		},
		link:    func(from, to string) error { return do("link", func() error { return os.Link(from, to) }) },
		rename:  func(from, to string) error { return do("rename", func() error { return os.Rename(from, to) }) },
		syncDir: func(string) error { return before("syncDir") },
	}
}

type hookedFile struct {
	newFile
	before func(op string) error
}

func (f hookedFile) Sync() error  { return f.before("sync") }
func (f hookedFile) Close() error { return errors.Join(f.newFile.Close(), f.before("close")) }

func (f hookedFile) WriteAt(p []byte, off int64) (int, error) {
	if err := f.before("write"); err != nil {
		return 0, err
	}
	return f.newFile.WriteAt(p, off)
}

// Each operation fails in turn. The moment before each also stands for a crash.
func TestEveryFailureLeavesTheOldFiles(t *testing.T) {
	for name, old := range oldSets() {
		for maxSize := range int64(2) {
			for _, links := range []bool{true, false} {
				t.Run(fmt.Sprintf("%s/limit=%d/links=%t", name, maxSize, links), func(t *testing.T) {
					opts := WriteOptions{MaxFileSize: maxSize, Overwrite: name != "nothing"}
					n := 1
					for failOperation(t, n, old, opts, links) {
						n++
					}
				})
			}
		}
	}
}

// failOperation fails the nth operation, and reports whether there was one.
func failOperation(t *testing.T, n int, old tree, opts WriteOptions, links bool) bool {
	dir := old.write(t)
	_, err := write(t.Context(), hookedDisk(func(op string) error {
		now := readTree(t, dir)
		if x, ok := now[indexName]; ok {
			for _, name := range []string{part1, part2} {
				if now[name] == "" || strings.HasPrefix(now[name], "old") != (x == "old index") {
					t.Errorf("before %s, the index has the wrong files: %q", op, now)
				}
			}
		}
		if n > 0 && links && opts.MaxFileSize == 0 && old[single] != "" && now[single] == "" {
			t.Errorf("before %s, there is neither the old file nor the new", op)
		}
		if op == "link" && !links {
			return errors.ErrUnsupported
		}
		if op != "link" {
			if n--; n == 0 {
				return errInjected
			}
		}
		return nil
	}), filepath.Join(dir, single), sourceAB(), nil, opts)
	if n > 0 {
		check(t, err)
		return false
	}
	if got := readTree(t, dir); !errors.Is(err, errInjected) || !maps.Equal(got, old) {
		t.Fatalf("got %v, and left %q", err, got)
	}
	return true
}

func TestWriteSyncsBeforeItNames(t *testing.T) {
	var ops []string
	_, err := write(t.Context(), hookedDisk(func(op string) error {
		if op != "create" && op != "write" && op != "close" {
			ops = append(ops, op)
		}
		return nil
	}), filepath.Join(tree{indexName: "old"}.write(t), single), sourceAB(), nil, WriteOptions{MaxFileSize: 1, Overwrite: true})
	check(t, err)
	if got, want := strings.Join(ops, " "), "sync sync sync rename syncDir rename rename syncDir rename syncDir"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOldFilesAreKeptWhenTheyCannotBePutBack(t *testing.T) {
	dir, renames := tree{part1: "old"}.write(t), 0
	_, err := write(t.Context(), hookedDisk(func(op string) error {
		if op == "rename" {
			if renames++; renames > 1 {
				return errInjected
			}
		}
		return nil
	}), filepath.Join(dir, single), sourceAB(), nil, WriteOptions{Overwrite: true})
	kept, _ := filepath.Glob(filepath.Join(dir, "*", "old-"+part1))
	if len(kept) != 1 {
		t.Fatalf("the old file is gone: %v", err)
	}
	wantMessage(t, err, filepath.Dir(kept[0]))
}
