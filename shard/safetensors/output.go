package safetensors

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// output stages files in a hidden directory, and publishes all or none.
type output struct {
	disk      disk
	dir, name string   // the path that Write was given; numbered files are named after it
	side      []string // the paths of the side files, within dir
	overwrite bool

	stage     string    // holds the new files, and the old ones that they replace
	names     []string  // of the new files; the index, if there is one, is last
	open      []newFile // created and not yet finished
	keepStage bool      // stage holds old files that could not be put back
}

// newOutput fails at once if publish would refuse the files that are there.
func newOutput(disk disk, path string, side []string, overwrite bool) (*output, error) {
	if _, name := filepath.Split(path); name == "" || isIndex(name) {
		return nil, errors.New("the path must name the file to write, such as model" + extension)
	}
	o := &output{disk: disk, dir: filepath.Dir(path), name: filepath.Base(path), side: side, overwrite: overwrite}
	if _, err := o.existing(); err != nil {
		return nil, err
	}
	stage, err := os.MkdirTemp(o.dir, extension+"-*")
	if err != nil {
		return nil, err
	}
	o.stage = stage
	return o, nil
}

// existing lists the files that the new ones replace, the index first.
func (o *output) existing() ([]string, error) {
	list, err := os.ReadDir(o.dir)
	if err != nil {
		return nil, err
	}
	names := []string{o.name + indexSuffix, o.name}
	for _, e := range list {
		if p, ok := parsePart(e.Name()); ok && p.single == o.name {
			names = append(names, e.Name())
		}
	}
	var found []string
	for _, name := range append(names, o.side...) {
		path := filepath.Join(o.dir, name)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file: name a file to write, such as model%s", path, extension)
		}
		if !o.overwrite {
			return nil, exists(path)
		}
		found = append(found, name)
	}
	return found, nil
}

func exists(path string) error { return fmt.Errorf("%s: %w", path, fs.ErrExist) }

func (o *output) staged(name string) string { return filepath.Join(o.stage, "new-"+flat(name)) }
func (o *output) backup(name string) string { return filepath.Join(o.stage, "old-"+flat(name)) }

// flat turns the path of a side file into a name that no other has.
func flat(name string) string { return strings.NewReplacer("%", "%25", "/", "%2F").Replace(name) }

// writeWhole stages a file that has only the given bytes.
func (o *output) writeWhole(name string, data []byte) error {
	if _, err := o.create(name, data); err != nil {
		return err
	}
	return o.finish()
}

// create stages a file that starts with the given bytes.
func (o *output) create(name string, start []byte) (io.WriterAt, error) {
	f, err := o.disk.create(o.staged(name))
	if err != nil {
		return nil, err
	}
	o.names, o.open = append(o.names, name), append(o.open, f)
	_, err = f.WriteAt(start, 0)
	return f, err
}

// finish syncs and closes the files created since the last call.
func (o *output) finish() error {
	for len(o.open) > 0 {
		f := o.open[0]
		o.open = o.open[1:]
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// cleanUp closes the files and removes the hidden directory. It ignores errors, which
// could not change whether Write has succeeded.
func (o *output) cleanUp() {
	for _, f := range o.open {
		_ = f.Close()
	}
	if !o.keepStage {
		_ = os.RemoveAll(o.stage)
	}
}

// publish moves the old files aside and the new ones in, or undoes it all. The
// old index goes first and the new one comes last, so no index ever names a
// file of the other set.
func (o *output) publish() (err error) {
	old, err := o.existing()
	if err != nil {
		return err
	}
	var moved, placed []string
	defer func() {
		if err != nil {
			err = errors.Join(err, o.undo(moved, placed))
		}
	}()
	for _, name := range old {
		if err := o.setAside(name); err != nil {
			return err
		}
		moved = append(moved, name)
	}
	for i, name := range o.names {
		// The old files must be durably gone before the first new one appears, and the
		// other new ones durably there before the index does.
		if i == 0 && len(moved) > 0 || i > 0 && i == len(o.names)-1 {
			if err := o.disk.syncDir(o.dir); err != nil {
				return err
			}
		}
		if err := o.place(name); err != nil {
			return err
		}
		placed = append(placed, name)
		if folder := filepath.Dir(name); folder != "." {
			if err := o.disk.syncDir(filepath.Join(o.dir, folder)); err != nil {
				return err
			}
		}
	}
	return o.disk.syncDir(o.dir)
}

func (o *output) setAside(name string) error {
	path := filepath.Join(o.dir, name)
	// A single file keeps its name until the new one takes it, in one step.
	if name == o.name && len(o.names) == 1 {
		if err := o.disk.link(path, o.backup(name)); err == nil {
			return nil
		}
	}
	return o.disk.rename(path, o.backup(name))
}

func (o *output) place(name string) error {
	path := filepath.Join(o.dir, name)
	if o.overwrite {
		return o.disk.rename(o.staged(name), path)
	}
	// Unlike a rename, a link never replaces a file. Without links, looking
	// first is the best that can be done.
	if err := o.disk.link(o.staged(name), path); err == nil {
		return nil
	}
	switch _, err := os.Lstat(path); {
	case err == nil:
		return exists(path)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return o.disk.rename(o.staged(name), path)
}

// undo stops at its first failure, since an index put back over the wrong files
// would be worse than none.
func (o *output) undo(moved, placed []string) (err error) {
	defer func() {
		if err != nil && len(moved) > 0 {
			o.keepStage = true
			err = fmt.Errorf("old files could not be put back, and are kept as %s: %w", o.backup("*"), err)
		}
	}()
	for _, name := range slices.Backward(placed) {
		if err := os.Remove(filepath.Join(o.dir, name)); err != nil {
			return err
		}
	}
	for _, name := range slices.Backward(moved) {
		if err := o.disk.rename(o.backup(name), filepath.Join(o.dir, name)); err != nil {
			return err
		}
	}
	return nil
}
