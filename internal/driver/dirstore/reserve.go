package dirstore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/cairnckpt/cairn/tier"
)

// Objects are deleted only once a record no longer lists them, so freeing space
// takes a swap, and a swap takes space. Each record in the root therefore sets some
// aside in a file whose contents mean nothing. Nothing depends on that file being there.
// Deeper records list nothing, and must not take the room that the others give up.
const (
	reserveFile = "reserve"
	// reserveUnit rounds the size up, so that the file is seldom written again.
	reserveUnit = 16 << 10
	// reserveExtra is room for the small objects that a job writes as it starts.
	reserveExtra = 256 << 10
)

// writeVersion writes the file of a record's next version. If the disk is full, it
// gives up the record's reserve to make room, and reports that it did.
func (s *Store) writeVersion(path string, data []byte) (spentReserve bool, err error) {
	dir := filepath.Dir(path)
	write := func() error {
		if !s.writable.Load() {
			if err := s.prepare(filepath.Dir(dir)); err != nil {
				return err
			}
		}
		return s.writeFile(path, data)
	}
	if err := write(); !errors.Is(err, tier.ErrNoSpace) {
		return false, err
	}
	// If any of these fails, the second write reports that there is still no space.
	_ = s.fs.Remove(path)
	_ = s.fs.Remove(filepath.Join(dir, reserveFile))
	_ = s.syncDir(dir) // some file systems reuse blocks only once their release is durable
	if err = write(); errors.Is(err, tier.ErrNoSpace) {
		err = fmt.Errorf("%w; nothing can be deleted from the store until %d KiB are free: delete any other file on that disk, "+
			"or move one of the store's large files to another disk and leave a symbolic link in its place", err, roomFor(len(data))>>10)
	}
	return true, err
}

// roomFor returns the space to allow for the next version of a record of this size.
func roomFor(size int) int { return (size + size/4 + 2*reserveUnit) / reserveUnit * reserveUnit }

// refillReserve sets space aside for the next swap of the record in dir, if the
// disk has it. Just after the reserve was spent, it leaves the extra room free for
// the caller's objects.
func (s *Store) refillReserve(dir string, recordSize int, spent bool) {
	if filepath.Dir(dir) != s.root {
		return
	}
	least := roomFor(recordSize)
	if !spent {
		if err := s.growReserve(dir, least+reserveExtra); err == nil {
			return
		}
	}
	_ = s.growReserve(dir, least) // the next swap tries again
}

// growReserve makes the reserve at least size bytes, or leaves it as it was.
func (s *Store) growReserve(dir string, size int) error {
	path := filepath.Join(dir, reserveFile)
	if file, err := s.fs.Open(path, 0); err == nil {
		have, err := file.Size()
		if errors.Join(err, file.Close()) == nil && have >= int64(size) {
			return nil
		}
	}
	// Zeros would take no space on a file system that compresses.
	filler := make([]byte, size)
	_, _ = rand.Read(filler) // it never fails
	temp := tempIn(dir)
	err := s.writeFile(temp, filler)
	if err == nil {
		err = s.fs.Rename(temp, path)
	}
	if err != nil {
		_ = s.fs.Remove(temp) // if it stays, the next swap removes it
	}
	return err
}
