package salvage

import (
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
)

// Report is what a salvage did.
type Report struct {
	// Shards counts the spooled shards that were uploaded, or found to be stored already.
	Shards int `json:"shards,omitempty"`
	// Committed lists the saves that the salvage committed, oldest first.
	Committed []format.ID `json:"committed,omitempty"`
	// Left says why each leftover that matters did not commit. A leftover matters if it is
	// newer than all that did, or if it had to be kept.
	Left []string `json:"left,omitempty"`
	// Unseen says that the last job may have left saves in spools that no rank has.
	Unseen bool `json:"unseen,omitempty"`
}

// Losses says what work may have been lost, in a sentence for each loss.
func (r Report) Losses() []string {
	if !r.Unseen {
		return r.Left
	}
	return append(slices.Clone(r.Left), "the last job did not close, and none of this job's spools has any of its files: "+
		"whatever it had not uploaded is lost; if its nodes are still there, this job's Spool is not the one that it had, "+
		"or this store is a copy and the original has moved on")
}
