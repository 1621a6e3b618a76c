package salvage

import (
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Holding is a shard that the last job left in a node's spool.
type Holding struct {
	ID         format.ID `json:"id"`
	Rank       int       `json:"rank"`           // the rank of the last job that wrote it
	World      int       `json:"world"`          // zero if the file could not be read
	MustCommit bool      `json:"keep,omitempty"` // the save is pinned or a milestone
	Size       int64     `json:"size,omitempty"` // the size of its state
	Call       string    `json:"call,omitempty"` // the call to Save that it is of, if that is known
	Copy       bool      `json:"copy,omitempty"` // it was pulled from another node
}

// Holdings returns what the last job left in a spool, which may be nil. A file that is
// corrupt, or has just gone, is listed with no World. Any other failure to read a file of a
// pending save is an error, because that file may be the only copy of a good shard.
func Holdings(s *spool.Spool, cat *catalog.Catalog) ([]Holding, error) {
	if s == nil {
		return nil, nil
	}
	files, err := s.Leftovers(cat)
	if err != nil {
		return nil, fmt.Errorf("list the spool: %w", err)
	}
	var holdings []Holding
	for _, f := range files {
		h := Holding{ID: f.ID, Rank: f.Rank, Copy: f.IsCopy()}
		err := object.Reread(func() error { return h.read(s, f) })
		if err != nil && fault.Classify(err) != fault.BadSave && cat.Pending(f.ID) {
			return nil, fmt.Errorf("%w: %w", spool.ErrUnreadable, err)
		}
		holdings = append(holdings, h)
	}
	return holdings, nil
}

// read fills in the rest of a holding from its file.
func (h *Holding) read(s *spool.Spool, f spool.File) error {
	sh, err := s.OpenShard(f)
	if err != nil {
		return err
	}
	defer sh.Close()
	info, err := sh.Info()
	if err != nil {
		return err
	}
	h.World = sh.World
	h.MustCommit = sh.MustCommit
	h.Size = info.Size
	h.Call = callName(sh.Header, info.Stamp)
	return nil
}

// callName returns a name that is the same for all shards of one call to Save, whatever ids
// their ranks gave to that call. It is empty if the shard does not say which call it is of.
func callName(h format.Header, call format.Stamp) string {
	if call.Last == 0 {
		return ""
	}
	return fmt.Sprint(h.ID.Generation, call.Pass, h.Step, call.Last)
}
