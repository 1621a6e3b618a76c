package dirstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/tier"
)

const (
	headPrefix    = "head-"
	versionPrefix = "v-"
)

// recordDir is what one listing of a record's directory showed.
type recordDir struct {
	head    tier.Version // empty unless there is one head, with its version file
	counter uint64       // the number at the start of head
	files   []string
}

// Load implements [tier.Store].
func (s *Store) Load(ctx context.Context, name string, have tier.Version) ([]byte, tier.Version, error) {
	path, err := s.begin(ctx, name)
	if err != nil {
		return nil, "", err
	}
	dir := path + recordSuffix
	var data []byte
	rec, err := s.findHead(ctx, dir, func(head tier.Version) (err error) {
		data = nil
		if head == have {
			return nil // it was durable when the caller got it
		}
		if data, err = s.readVersion(filepath.Join(dir, versionPrefix+string(head))); err != nil {
			return err
		}
		if err := s.syncSeen(dir); err != nil {
			return err
		}
		return s.syncSeen(filepath.Dir(dir))
	})
	if err != nil {
		return nil, "", wrapError("load", name, err)
	}
	return data, rec.head, nil
}

// readVersion returns the bytes of a record. It looks at their size first, since a
// sparse file can be far larger than memory.
func (s *Store) readVersion(path string) (data []byte, err error) {
	file, err := s.fs.Open(path, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	if size > limit.Record {
		return nil, fmt.Errorf("%w: %s has %d bytes, which is over the size limit of %d", tier.ErrBrokenRecord, path, size, limit.Record)
	}
	data = make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(file, 0, size), data)
	return data, err
}

// findHead finds the current version of the record in dir, and passes it to use
// if that is not nil.
//
// Reading a directory is not atomic: during a swap it may show no head or two,
// and a version may be gone by the time use opens it. So findHead lists it again,
// and reports damage only when several listings in a row have the same files.
func (s *Store) findHead(ctx context.Context, dir string, use func(tier.Version) error) (recordDir, error) {
	const patience = 7 // listings, over 63 ms
	var last []string
	for same := 0; ; same++ {
		rec, err := s.listRecord(dir)
		if err == nil && rec.head != "" {
			if use != nil {
				err = use(rec.head)
			}
			if err == nil {
				return rec, nil
			}
		}
		if err != nil && !isGone(err) {
			return recordDir{}, err
		}
		if !slices.Equal(rec.files, last) {
			last, same = rec.files, 0
		}
		if same+1 == patience {
			return recordDir{}, fmt.Errorf("%w: %s should hold one %s file and the %s file of the same version, but has %q",
				tier.ErrBrokenRecord, dir, headPrefix+"*", versionPrefix+"*", rec.files[:min(len(rec.files), 8)])
		}
		select {
		case <-time.After(time.Millisecond << same):
		case <-ctx.Done():
			return recordDir{}, ctx.Err()
		}
	}
}

func (s *Store) listRecord(dir string) (recordDir, error) {
	files, err := lookup(s, dir, func(dir string) ([]string, error) {
		entries, err := s.fs.ReadDir(dir)
		if isNotDir(err) && s.touch(dir) == nil {
			return nil, fmt.Errorf("%w: %s is not a directory", tier.ErrBrokenRecord, dir)
		}
		names := make([]string, len(entries))
		for i, entry := range entries {
			names[i] = entry.Name()
		}
		return names, err
	})
	if err != nil {
		return recordDir{}, err
	}
	rec := recordDir{files: files}
	var heads []string
	for _, file := range rec.files {
		if version, ok := strings.CutPrefix(file, headPrefix); ok {
			heads = append(heads, version)
		}
	}
	if len(heads) == 1 && slices.Contains(rec.files, versionPrefix+heads[0]) {
		number, _, _ := strings.Cut(heads[0], "-")
		if counter, err := strconv.ParseUint(number, 10, 63); err == nil {
			rec.head, rec.counter = tier.Version(heads[0]), counter
		}
	}
	return rec, nil
}
