package safetensors

import (
	"bytes"
	"errors"
	"fmt"
)

// ErrMalformed means that a file, an index or a directory is not a whole and
// unambiguous set of safetensors. The message names the file and the cause.
var ErrMalformed = errors.New("malformed safetensors")

func malformed(path string, cause error) error {
	return fmt.Errorf("%w: %s: %w", ErrMalformed, path, cause)
}

// sniffBytes is how much of a file's start identify looks at.
const sniffBytes = 512

// importPickles says what to do with the files that only PyTorch can read.
const importPickles = "`python -m cairnckpt import` brings PyTorch's files into a store"

// identify says what a file is, if it is something often mistaken for
// safetensors or an index. A header's length can spell one of these signatures,
// so ask only about a file that has failed to parse.
func identify(start []byte) error {
	start = start[:min(len(start), sniffBytes)]
	text := bytes.ToLower(bytes.TrimLeft(start, "\ufeff"+whitespace))
	switch {
	case len(start) == 0:
		return errors.New("the file is empty: copy or download it again")
	case bytes.HasPrefix(text, []byte("version https://git-lfs")):
		return errors.New("it is a Git LFS pointer: fetch the real file with `git lfs pull`")
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return errors.New("it is a zip archive, as torch.save writes around a pickle: " + importPickles)
	case len(start) > 1 && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5:
		return errors.New("it is a Python pickle: " + importPickles)
	case bytes.HasPrefix(start, []byte("GGUF")):
		return errors.New("it is a GGUF file: use the model's safetensors release")
	case bytes.HasPrefix(start, []byte("\x1f\x8b\x08")), bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		return errors.New("it is compressed: unpack it first")
	case bytes.HasPrefix(text, []byte("<!doctype")), bytes.HasPrefix(text, []byte("<html")), bytes.HasPrefix(text, []byte("<?xml")):
		return errors.New("it is an HTML or XML page: the download probably met a login or an error")
	}
	return nil
}
