package spool

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/format"
)

// origin says which launch wrote a directory's files, and for which store. It is zero for the
// run's own directory, which has the caches and the first release's shards.
type origin struct {
	launch uuid.UUID
	store  string
}

// kind says what a file holds. It is the suffix of the file's name.
type kind string

const (
	whole   kind = "shard"
	writing kind = "tmp"
	cached  kind = "cache"
	copied  kind = "copy" // a whole shard that a rank on another node wrote
	copying kind = "part"
	blank   kind = "blank" // see blank.go
)

// isWhole reports whether a file of this kind is a whole shard, synced.
func (k kind) isWhole() bool { return k == whole || k == copied }

// File names a file in the spool.
type File struct {
	ID   format.ID
	Rank int
	kind kind
	origin
}

// IsCopy reports whether the file was pulled from another node.
func (f File) IsCopy() bool { return f.kind == copied }

func dirName(run uuid.UUID, o origin) string {
	if o == (origin{}) {
		return run.String()
	}
	return fmt.Sprintf("%s.%x.%s", run, o.launch[:], o.store)
}

// parseDir is the inverse of dirName.
func parseDir(name string) (run uuid.UUID, o origin, ok bool) {
	parts := strings.Split(name, ".")
	run, _ = uuid.Parse(parts[0]) // A name that is not Cairn's fails the round trip.
	if len(parts) == 3 {
		o.launch, _ = uuid.Parse(parts[1])
		o.store = parts[2]
	}
	return run, o, dirName(run, o) == name
}

func (s *Spool) dirPath(o origin) string { return filepath.Join(s.root, dirName(s.run, o)) }

func (s *Spool) path(f File) string {
	return filepath.Join(s.dirPath(f.origin), fmt.Sprintf("%s.rank-%d.%s", f.ID, f.Rank, f.kind))
}

const (
	floorPrefix = "floor-"
	spareSuffix = ".spare"
)

// sparePath names the mark of a spare file, which is like that of a floor.
func (s *Spool) sparePath(f File) string { return s.path(f) + spareSuffix }

// floorPath names the mark of a floor. A mark is an empty directory, because making one takes
// a single call and no file descriptor.
func (s *Spool) floorPath(in origin, floor format.ID) string {
	return filepath.Join(s.dirPath(in), floorPrefix+floor.String())
}

func parseFloor(name string) (format.ID, bool) {
	id, isFloor := strings.CutPrefix(name, floorPrefix)
	floor, ok := format.ParseID(id)
	return floor, ok && isFloor
}

// parseFile reads the last element of a path. It leaves the origin zero.
func parseFile(name string) (File, bool) {
	id, rest, _ := strings.Cut(name, ".rank-")
	rank, suffix, _ := strings.Cut(rest, ".")
	parsed, okID := format.ParseID(id)
	n, okRank := format.ParseNumber(rank)
	f := File{ID: parsed, Rank: int(n), kind: kind(suffix)}
	return f, okID && okRank && slices.Contains([]kind{whole, writing, cached, copied, copying, blank}, f.kind)
}
