package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/format"
)

// raw is the machine's limits: the same bytes, with no format, in one run of huge pages.
type raw struct {
	dir    string
	pieces []piece
	arena  []byte
}

type piece struct{ to, from []byte }

const rawBlock = 4 * mib

func newRaw(dir string, models []model) *raw {
	r, size := &raw{dir: dir}, 0
	for _, m := range models {
		size += m.size()
	}
	r.arena = pool.AllocHuge(pool.AlignUp(size))
	rest := r.arena
	for _, t := range slices.Concat(models...) {
		for from := range slices.Chunk(t.data, rawBlock) {
			r.pieces, rest = append(r.pieces, piece{rest[:len(from)], from}), rest[len(from):]
		}
	}
	r.memcpy()
	return r
}

func (r *raw) memcpy() {
	parallel(len(r.pieces), func(i int) { copy(r.pieces[i].to, r.pieces[i].from) })
}

func (b *bench) rawCopy(r *raw) turn {
	return func(context.Context) error {
		seconds, err := timed(func() error { r.memcpy(); return nil })
		b.record("stall: raw memcpy", "s", seconds)
		return err
	}
}

// A rawWay is a way to write and fsync, and to read back. All overwrite the files of the round
// before, which is faster than allocating.
type rawWay struct {
	name           string
	files, workers int // workers on each file
	flags          int
	checksum       bool // of each block, just before it is written
}

// rawWays leaves the checksums out on a disk, where a save has the time to hide them.
func rawWays(disk bool) []rawWay {
	cores := runtime.GOMAXPROCS(0)
	apart := rawWay{"a file a core", cores, 1, 0, !disk}
	if disk && directFlag != 0 {
		return []rawWay{apart, {"direct", 1, 8, directFlag, false}}
	}
	return []rawWay{apart, {"one file", 1, cores, 0, !disk}}
}

func (b *bench) rawTurns(r *raw, disk bool) (turns []turn) {
	for _, way := range rawWays(disk) {
		dir, share := filepath.Join(r.dir, way.name), pool.AlignUp((len(r.arena)+way.files-1)/way.files)
		shares := slices.Collect(slices.Chunk(r.arena, share))
		eachShare := func(do func(path string, data []byte) error) (float64, error) {
			return slowest(len(shares), func(i int) error { return do(filepath.Join(dir, fmt.Sprint(i)), shares[i]) })
		}
		turns = append(turns, func(context.Context) error {
			if err := os.MkdirAll(dir, 0o777); err != nil {
				return err
			}
			seconds, err := eachShare(way.write)
			b.record("save: raw, "+way.name, "s", seconds)
			if err != nil || !disk {
				return err
			}
			if err := evict(dir); err != nil {
				return err
			}
			seconds, err = eachShare(way.read)
			b.record("restore: raw, "+way.name, "s", seconds)
			return err
		})
	}
	return turns
}

func (b *bench) recordBestRaw(disk bool) {
	var names []string
	for _, way := range rawWays(disk) {
		names = append(names, way.name)
	}
	b.record("save: raw, best", "s", b.least("save: raw, ", names...))
	b.record("restore: raw, best", "s", b.least("restore: raw, ", names...))
}

func (w rawWay) write(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|w.flags, 0o600)
	if err != nil {
		return err
	}
	err = w.eachBlock(data, func(block []byte, at int64) (int, error) {
		if w.checksum {
			format.Checksum(block)
		}
		return f.WriteAt(block, at)
	})
	return errors.Join(err, f.Sync(), f.Close())
}

func (w rawWay) read(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_RDONLY|w.flags, 0)
	if err != nil {
		return err
	}
	return errors.Join(w.eachBlock(data, f.ReadAt), f.Close())
}

func (w rawWay) eachBlock(data []byte, move func(block []byte, at int64) (int, error)) error {
	var next atomic.Int64
	_, err := slowest(w.workers, func(int) error {
		for {
			at := int(next.Add(rawBlock) - rawBlock)
			if at >= len(data) {
				return nil
			}
			if _, err := move(data[at:min(at+rawBlock, len(data))], int64(at)); err != nil {
				return err
			}
		}
	})
	return err
}
