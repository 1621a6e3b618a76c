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

	"github.com/cairnckpt/cairn/shard"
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

func (f *Files) addDirectory(variant string) error {
	dir := f.path
	list, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	found := variants{}
	for _, e := range list {
		if !isHidden(e.Name()) {
			found.add(e.Name())
		}
	}
	chosen, exists := found[variant]
	switch {
	case len(found) == 0:
		return malformed(dir, noFiles(dir, list))
	case variant != "" && !exists:
		return fmt.Errorf("%s has no variant %q of its weights; its variants are %q", dir, variant, found.others())
	case variant != "":
		return f.addListing(chosen)
	case !exists: // What has a dot in its name need not be a variant.
		return f.addListing(found.all())
	case len(chosen.indexes) > 0:
		return f.addListing(listing{chosen.indexes, found.all().names})
	}
	return f.addAllButVariants(found)
}

// addAllButVariants adds the default files, and those that only have a dot in their names, as
// model.head.safetensors does. A variant has an index, or has some of the default's tensors.
func (f *Files) addAllButVariants(found variants) error {
	if err := f.addListing(found[""]); err != nil {
		return err
	}
	var rest listing
	for _, other := range found.others() {
		if l := found[other]; len(l.indexes) == 0 && !slices.ContainsFunc(l.names, f.isRepeatedBy) {
			rest.names = append(rest.names, l.names...)
		}
	}
	slices.Sort(rest.names)
	err := f.addListing(rest)
	slices.SortFunc(f.files, func(a, b *file) int { return strings.Compare(a.name, b.name) })
	return err
}

// isRepeatedBy reports whether a file of the directory has a tensor that the set has already. For one
// that cannot be read its name decides, so that a variant which was never downloaded is in nobody's way.
func (f *Files) isRepeatedBy(name string) bool {
	other, err := Open(filepath.Join(f.path, name))
	if err != nil {
		stem, _ := splitVariant(name)
		return slices.ContainsFunc(f.files, func(have *file) bool {
			haveStem, _ := splitVariant(have.name)
			return haveStem == stem
		})
	}
	defer other.Close() //nolint:errcheck // only read
	return slices.ContainsFunc(other.entries, func(e shard.Entry) bool { return f.tensors[e.Name] != nil })
}

func (f *Files) addListing(l listing) error {
	dir := f.path
	switch {
	case len(l.indexes) > 1:
		return malformed(dir, fmt.Errorf("it has several indexes, %q: open one of them", l.indexes))
	case len(l.indexes) == 1:
		return f.addIndexedDirectory(dir, l.indexes[0], l.names)
	}
	if err := checkParts(withoutRanks(l.names)); err != nil {
		return malformed(dir, err)
	}
	for _, name := range l.names {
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

// isPyTorchs reports whether a name is one that weights have in PyTorch's own formats.
func isPyTorchs(name string) bool {
	return hasAnyExtension(name, ".bin", ".pt", ".pth", ".ckpt", ".distcp") && name != "training_args.bin"
}

// inOtherFormat reports whether a name is one that weights have in some other format.
func inOtherFormat(name string) bool {
	return isPyTorchs(name) || hasAnyExtension(name, ".gguf", ".h5", ".msgpack", ".onnx", ".ot")
}

func hasAnyExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

// isWeights reports whether a name is that of weights in any format, or of their index.
func isWeights(name string) bool {
	return hasExtension(name) || inOtherFormat(name) || isIndex(name) && strings.Contains(name, ".index.")
}

// below yields the files of weights, in any format, in a directory and in those of its folders that can be read.
func below(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error { // It gives no error of its own.
			switch {
			case err != nil || path == ".":
			case isHidden(e.Name()) && e.IsDir():
				return fs.SkipDir
			case !isHidden(e.Name()) && !e.IsDir() && (hasExtension(path) || inOtherFormat(e.Name())):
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
		if inOtherFormat(e.Name()) {
			advice := "it must be converted"
			if isPyTorchs(e.Name()) {
				advice = importPickles
			}
			return fmt.Errorf("it has no %s file: %s is in another format, and %s", extension, e.Name(), advice)
		}
	}
	for path := range below(dir) {
		if hasExtension(path) {
			return fmt.Errorf("it has %s files only in its folders, such as %s: give one folder at a time", extension, path)
		}
	}
	return fmt.Errorf("it has no %s file", extension)
}
