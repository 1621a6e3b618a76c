package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// part names one of the numbered files that stand in for a single file:
// model-00001-of-00002.safetensors for model.safetensors.
type part struct {
	single    string
	number, n int
}

func (p part) String() string {
	ext := filepath.Ext(p.single)
	return fmt.Sprintf("%s-%05d-of-%05d%s", strings.TrimSuffix(p.single, ext), p.number, p.n, ext)
}

func parsePart(name string) (part, bool) {
	ext := filepath.Ext(name)
	fields := strings.Split(strings.TrimSuffix(name, ext), "-")
	stem := len(fields) - 3
	if stem < 1 {
		return part{}, false
	}
	// A field that is not a number fails the round trip.
	number, _ := strconv.Atoi(fields[stem])
	n, _ := strconv.Atoi(fields[stem+2])
	p := part{single: strings.Join(fields[:stem], "-") + ext, number: number, n: n}
	return p, p.String() == name
}

func (f *Files) addDirectory(dir string) error {
	list, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	f.dir = dir
	var indexes, names []string
	for _, e := range list {
		switch name := e.Name(); {
		case isHidden(name):
		case isIndex(name) && strings.Contains(name, extension+".index."):
			indexes = append(indexes, name)
		case hasExtension(name):
			names = append(names, name)
		}
	}
	switch {
	case len(indexes) > 1:
		return malformed(dir, fmt.Errorf("it has several indexes, %q: open one of them", indexes))
	case len(indexes) == 1:
		return f.addIndexedDirectory(dir, indexes[0], names)
	case len(names) == 0:
		return malformed(dir, noFiles(dir, list))
	}
	if err := checkParts(names); err != nil {
		return malformed(dir, err)
	}
	for _, name := range names {
		if err := f.addFile(dir, name); err != nil {
			return err
		}
	}
	return nil
}

func (f *Files) addIndexedDirectory(dir, indexName string, names []string) error {
	path := filepath.Join(dir, indexName)
	x, err := readIndex(path)
	if err != nil {
		return err
	}
	// One of the two is left from an earlier save, and nothing says which.
	if single := strings.TrimSuffix(indexName, indexSuffix); slices.Contains(names, single) && !slices.Contains(x.files(), single) {
		return malformed(dir, fmt.Errorf("it is ambiguous, having both %s and %s: open one of them", single, indexName))
	}
	return f.addIndex(path, x)
}

// checkParts finds a numbered file that is missing, where no index lists them.
// The names are sorted.
func checkParts(names []string) error {
	has := func(p part) bool {
		_, ok := slices.BinarySearch(names, p.String())
		return ok
	}
	counts := map[string]int{}
	for _, name := range names {
		p, ok := parsePart(name)
		if !ok || counts[p.single] == p.n {
			continue
		}
		if _, single := slices.BinarySearch(names, p.single); single || counts[p.single] != 0 {
			return fmt.Errorf("it is ambiguous, having no index and more than one set of files for %s: remove the stale ones", p.single)
		}
		counts[p.single] = p.n
		// Some tools count from 0. Of those, some end at n and some before it.
		last := p.n
		if p.number == 0 {
			last--
		}
		for p.number = 1; p.number <= last; p.number++ {
			if !has(p) {
				return fmt.Errorf("it has %s, but %s is missing", name, p)
			}
		}
	}
	return nil
}

// isHidden is true of the "._" files of macOS, among others.
func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

func hasExtension(name string) bool { return strings.EqualFold(filepath.Ext(name), extension) }

// below yields the safetensors files in a directory and in those of its folders that can be read.
func below(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error { // It gives no error of its own.
			switch {
			case err != nil || path == ".":
			case isHidden(e.Name()) && e.IsDir():
				return fs.SkipDir
			case !isHidden(e.Name()) && !e.IsDir() && hasExtension(path):
				if more := yield(path); !more {
					return fs.SkipAll
				}
			}
			return nil
		})
	}
}

func noFiles(dir string, list []os.DirEntry) error {
	for _, e := range list {
		if e.Name() == "snapshots" {
			return errors.New("it is the top of a model in the Hub's cache: open a directory under its snapshots")
		}
		if ext := filepath.Ext(e.Name()); slices.Contains([]string{".bin", ".pt", ".pth", ".ckpt", ".gguf"}, ext) {
			return fmt.Errorf("it has no %s file: %s is in another format, and must be converted", extension, e.Name())
		}
	}
	for path := range below(dir) {
		return fmt.Errorf("it has %s files only in its folders, such as %s: give one folder at a time", extension, path)
	}
	return fmt.Errorf("it has no %s file", extension)
}
