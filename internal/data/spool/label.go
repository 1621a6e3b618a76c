package spool

import (
	"encoding/hex"
	"errors"
	"path/filepath"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/format"
)

// A label is a file that holds the location of a directory's store, for an operator to read.
// Nothing depends on it, so it is never synced. Its name has the digest of what it should hold.
const labelPrefix = "store-"

const digestBytes = 8

func digest(location string) string {
	sum := format.Checksum([]byte(location))
	return hex.EncodeToString(sum[:digestBytes])
}

func isLabel(name string) bool {
	text, hasPrefix := strings.CutPrefix(name, labelPrefix)
	sum, err := hex.DecodeString(text)
	return hasPrefix && err == nil && len(sum) == digestBytes
}

// label gives a directory its label, if it has none and the disk has room.
func (s *Spool) label(o origin) {
	path := filepath.Join(s.dirPath(o), labelPrefix+s.store)
	f, err := s.fs.Open(path, vfs.Write|vfs.Create|vfs.Exclusive)
	if err != nil {
		return
	}
	_, err = f.WriteAt([]byte(s.location), 0)
	if errors.Join(err, f.Close()) != nil {
		_ = s.fs.Remove(path) // If it stays, it fails its digest.
	}
}

// readLabel returns the location of a directory's store, or "" if that is not known.
func (s *Spool) readLabel(d directory) string {
	const longest = 8 << 10
	for _, name := range d.labels {
		f, err := s.fs.Open(filepath.Join(s.dirPath(d.origin), name), 0)
		if err != nil {
			continue
		}
		text := make([]byte, longest)
		n, _ := f.ReadAt(text, 0) // The digest shows whether all was read.
		_ = f.Close()
		if location := string(text[:n]); digest(location) == strings.TrimPrefix(name, labelPrefix) {
			return location
		}
	}
	return ""
}
