package safetensors

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// SideFiles are the small files that lie beside a model's weights, such as its config and its
// tokenizer. The keys are paths within the model's directory, with slashes.
type SideFiles map[string][]byte

const (
	maxSideFile  = 64 << 20 // The largest tokenizers are about half of this.
	maxSideFiles = 256 << 20
	// sidePrefix keeps the names of the values apart from those of a model's tensors.
	sidePrefix = "files/"
)

var (
	sideFileName = regexp.MustCompile(`(?i)\.(json|txt|model|jinja|tiktoken|spm|bpe|vocab|codes|py|md|ya?ml)$|^(tokenizer|license|notice)`)
	// The folders are those of chat templates, and of the modules of sentence-transformers.
	sideFolderName = regexp.MustCompile(`^(additional_chat_templates|\d+_\w+)$`)
)

// ReadSideFiles reads the side files of a model's directory. Those are the configs, tokenizers,
// templates, code and notes at its top, and in the folders that Hugging Face's loaders look in.
// Symbolic links to files are followed, and a broken one is an error.
//
// LeftOut has the other files in those places, apart from weights, indexes and hidden files. A
// file of more than 64 MiB is among them, as is any that would take the total past 256 MiB.
func ReadSideFiles(dir string) (files SideFiles, leftOut []string, err error) {
	root, total := os.DirFS(dir), 0
	files = SideFiles{}
	err = fs.WalkDir(root, ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case e.IsDir() && !sideFolderName.MatchString(name):
			return fs.SkipDir
		case e.IsDir() || isHidden(e.Name()) || isWeights(e.Name()):
			return nil
		}
		if !sideFileName.MatchString(e.Name()) || checkSidePath(name) != nil {
			leftOut = append(leftOut, name)
			return nil
		}
		info, err := fs.Stat(root, name)
		if err != nil {
			return fmt.Errorf("%w; if it is a broken link, download it again or delete it", err)
		}
		if !info.Mode().IsRegular() || info.Size() > int64(min(maxSideFile, maxSideFiles-total)) {
			leftOut = append(leftOut, name)
			return nil
		}
		files[name], err = fs.ReadFile(root, name)
		total += len(files[name])
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("read the side files of %s: %w", dir, err)
	}
	return files, leftOut, nil
}

// checkSidePath fails unless a side file may be written at a path within a directory, on any system.
func checkSidePath(name string) error {
	if !fs.ValidPath(name) || !filepath.IsLocal(name) || strings.ContainsAny(name, "\\:\x00") || slices.ContainsFunc(strings.Split(name, "/"), isHidden) {
		return fmt.Errorf("a side file cannot be called %.200q: its path must stay inside the directory, and not be hidden", name)
	}
	if isWeights(path.Base(name)) {
		return fmt.Errorf("a side file cannot be called %.200q, which is a name for weights", name)
	}
	return nil
}

// State describes the files as values, to be merged into the state that is saved. A checkpoint
// that has them can be exported as a whole model. As with any value, what has not changed is not
// uploaded again. A restore may leave them out, even a strict one.
//
// The values use the map, and a load replaces its contents.
func (s SideFiles) State() shard.State {
	state := make(shard.State, len(s))
	for name := range s {
		state[sidePrefix+name] = shard.Binary(sideFile{s, name}).WithAttr(format.SideFileAttr, name)
	}
	return state
}

type sideFile struct {
	files SideFiles
	name  string
}

func (f sideFile) MarshalBinary() ([]byte, error) { return f.files[f.name], nil }

func (f sideFile) UnmarshalBinary(data []byte) error {
	f.files[f.name] = slices.Clone(data)
	return nil
}

// LoadSideFiles reads the side files that were saved in a checkpoint. There may be none.
func LoadSideFiles(ctx context.Context, src shard.Source) (SideFiles, error) {
	files, state, total := SideFiles{}, shard.State{}, 0
	for _, e := range src.Entries() {
		if !format.IsSideFile(&e) {
			continue
		}
		v := shard.Stream(nil, func(r io.Reader) (err error) {
			files[e.Attrs[format.SideFileAttr]], err = io.ReadAll(r)
			return err
		})
		v.Owner = e.Owner
		state[e.Name], total = v, total+e.Size
	}
	if total > 4*maxSideFiles {
		return nil, errors.New("the side files are over the limit of 1 GiB")
	}
	if err := src.Load(ctx, state); err != nil {
		return nil, fmt.Errorf("load the side files: %w", err)
	}
	return files, nil
}
