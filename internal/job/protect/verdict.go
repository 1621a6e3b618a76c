package protect

import (
	"cmp"
	"slices"

	"github.com/cairnckpt/cairn/internal/job/ledger"
)

// report is what a rank, or all the ranks of a branch of the tree, have of the job's saves.
// Its lists are oldest first.
type report struct {
	Offered []ledger.Offer `json:"offered,omitempty"`
	// Secured lists the saves of which the ranks have both their own shards and their wards',
	// and which they know to keep. A rank that had not heard of a save's turn could drop it.
	Secured []ledger.Offer `json:"secured,omitempty"`
	Made    int64          `json:"made,omitempty"` // as in ledger.Protection
	Trouble string         `json:"trouble,omitempty"`
}

// and returns what holds for the ranks of both reports.
func (r report) and(other report) report {
	return report{
		Offered: common(r.Offered, other.Offered), Secured: common(r.Secured, other.Secured),
		Made: min(r.Made, other.Made), Trouble: cmp.Or(r.Trouble, other.Trouble),
	}
}

func common(a, b []ledger.Offer) []ledger.Offer {
	return slices.DeleteFunc(slices.Clone(a), func(o ledger.Offer) bool { return !slices.Contains(b, o) })
}

func (r report) equal(other report) bool {
	return slices.Equal(r.Offered, other.Offered) && slices.Equal(r.Secured, other.Secured) && r.Made == other.Made && r.Trouble == other.Trouble
}

// verdict is what rank 0 makes of the whole job's report.
type verdict struct {
	ledger.Protection
	Serial int64 `json:"serial"` // changes whenever the rest does
}

// decide returns what follows from the whole job's report, given the save that is being copied.
//
// The ranks stay with that save until it is secured, or else saves that come faster than they
// can be copied would each be dropped for the next. Then they take the saves that must commit,
// in order, and then the newest.
func decide(all report, begun ledger.Offer) ledger.Protection {
	p := ledger.Protection{Protected: last(all.Secured), Newest: last(all.Offered).Seq, Made: all.Made, Trouble: all.Trouble}
	wanted := slices.DeleteFunc(slices.Clone(all.Offered), func(o ledger.Offer) bool {
		return slices.Contains(all.Secured, o) || o.Seq < p.Protected.Seq && !o.MustCommit
	})
	p.Next = last(wanted)
	if slices.Contains(wanted, begun) {
		p.Next = begun
	} else if i := slices.IndexFunc(wanted, func(o ledger.Offer) bool { return o.MustCommit }); i >= 0 {
		p.Next = wanted[i]
	}
	return p
}

// last returns the zero offer if there is none.
func last(offers []ledger.Offer) ledger.Offer {
	if len(offers) == 0 {
		return ledger.Offer{}
	}
	return offers[len(offers)-1]
}
