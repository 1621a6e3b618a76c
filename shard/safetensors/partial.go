package safetensors

// A set may be whole by itself and still be less than the model that the user meant.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// LeftOut lists the files of weights, in any format, that are in the directory which was opened or
// at any depth below it, and are not in the set. The paths are relative to it, with slashes.
func (f *Files) LeftOut() (paths []string) {
	if !f.isDir {
		return nil
	}
	for path := range below(f.path) {
		if !slices.ContainsFunc(f.files, func(added *file) bool { return added.name == filepath.FromSlash(path) }) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Warning says why the set may be only a part of a model, or is empty. That is so of one file of
// a numbered set, and of DCP's per-rank files, which do not record how many ranks there were.
func (f *Files) Warning() string {
	var ranks []string
	for _, file := range f.files {
		if match := dcpRank.FindStringSubmatch(file.name); match != nil {
			ranks = append(ranks, match[1])
		}
	}
	ranks = slices.Compact(ranks)
	switch {
	case len(ranks) > 0 && f.isDir:
		return fmt.Sprintf("%s has PyTorch DCP's files for %d of a job's ranks; they do not say how many there were, so check the shapes", f.path, len(ranks))
	case f.isDir || isIndex(f.path):
		return ""
	case len(ranks) > 0 || f.files[0].holdsLaterPieces():
		return f.path + " has one rank's pieces of the tensors, from PyTorch DCP; give its directory to put them together"
	case f.files[0].hasSiblings():
		return f.path + " is one file of a set, and has only some of the tensors; give its directory for all of them"
	}
	return ""
}

func (f *file) holdsLaterPieces() bool {
	offsets, _ := parseDCPOffsets(f.metadata) // The file is read as it is either way.
	for _, box := range offsets {
		if slices.ContainsFunc(box.First, func(n int) bool { return n != 0 }) {
			return true
		}
	}
	return false
}

// hasSiblings reports whether a file is numbered as one of several, or is so listed by an index.
func (f *file) hasSiblings() bool {
	if numbers := partNumber.FindStringSubmatch(f.name); numbers != nil {
		return numbers[1] != "1"
	}
	dir := filepath.Dir(f.Name())
	list, _ := os.ReadDir(dir) // This is only for a warning.
	return slices.ContainsFunc(list, func(e os.DirEntry) bool {
		if !indexPattern.MatchString(e.Name()) {
			return false
		}
		x, _ := readIndex(filepath.Join(dir, e.Name()))
		return len(x.files()) > 1 && slices.Contains(x.files(), f.name)
	})
}
