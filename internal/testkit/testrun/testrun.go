// Package testrun builds a run in a store in memory, one launch, shard and commit at a time.
// It lets the packages of internal/run be tested without a job, and in states that a job
// passes through only for a moment.
package testrun

import (
	"cmp"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// Run is a run under test. Its methods end the test if they fail.
type Run struct {
	*testing.T
	Store *memstore.Store
	// Term is that of the last launch.
	Term catalog.Term
}

// New returns a run whose first launch is running.
func New(t *testing.T) *Run {
	r := &Run{T: t, Store: memstore.New()}
	r.Launch()
	return r
}

// OK ends the test if err is not nil.
func (r *Run) OK(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Catalog returns the stored catalog.
func (r *Run) Catalog() *catalog.Catalog {
	r.Helper()
	cat, err := catalog.Load(r.Context(), r.Store)
	r.OK(err)
	return cat
}

// Update changes the stored catalog.
func (r *Run) Update(change func(*catalog.Catalog) error) {
	r.Helper()
	_, err := catalog.Update(r.Context(), r.Store, change)
	r.OK(err)
}

// Begin begins the launch of a job that has a spool, and leaves it forming.
func (r *Run) Begin() {
	r.Helper()
	launch := catalog.NewLaunch("", 1)
	launch.Spool = true
	r.Update(func(c *catalog.Catalog) error {
		c.Begin(launch)
		return nil
	})
	r.Term = r.Catalog().Term()
}

// Launch begins a launch and starts it.
func (r *Run) Launch() {
	r.Helper()
	r.Begin()
	r.Update(func(c *catalog.Catalog) error { return c.Start(r.Term) })
}

// Save locates a save of the last launch.
func (r *Run) Save(seq int64) format.Location {
	return format.Location{Run: r.Term.Run, ID: format.ID{Generation: r.Term.Generation, Seq: seq}}
}

// Shard describes a shard of the last launch. Only Seq must be set.
type Shard struct {
	Seq         int64
	Rank, World int   // by default, rank 0 of 1
	Step        int64 // by default, Seq
	MustCommit  bool
	Call        format.Stamp // by default, the launch's first call for the step
	Labels      format.Labels
	State       shard.State // by default, a per-rank value that is the step
}

// Feed returns a shard that is ready to be written.
func (r *Run) Feed(s Shard) *pack.Feed {
	r.Helper()
	world, step := cmp.Or(s.World, 1), cmp.Or(s.Step, s.Seq)
	if s.State == nil {
		s.State = shard.State{"step": shard.PerRank(shard.Scalar(&step))}
	}
	state, err := pack.New(s.State, pack.Options{Rank: s.Rank, World: world, ChunkSize: 256, CheckReplicas: true})
	r.OK(err)
	feed, err := state.Feed(r.Context(), format.Header{Location: r.Save(s.Seq), Rank: s.Rank, World: world, Step: step, MustCommit: s.MustCommit}, s.Labels)
	r.OK(err)
	feed.Info.Stamp = format.Stamp{
		Token: cmp.Or(s.Call.Token, r.Term.Token), Pass: s.Call.Pass,
		First: cmp.Or(s.Call.First, 1), Last: cmp.Or(s.Call.Last, 1), Unsure: s.Call.Unsure,
	}
	return feed
}

// NewUploader returns an uploader with small buffers.
func NewUploader(store tier.Store) *upload.Uploader {
	return upload.New(upload.Config{Store: store, Meter: object.NewMeter(0), BlockSize: 1024, Memory: 8192, CPUs: 1, World: 1})
}

// Upload stores shards. They borrow what they can from the latest checkpoint.
func (r *Run) Upload(shards ...Shard) {
	r.Helper()
	for _, s := range shards {
		r.OK(NewUploader(r.Store).Upload(r.Context(), r.Feed(s), r.Catalog()))
	}
}

// Commit uploads and commits saves of one rank each.
func (r *Run) Commit(shards ...Shard) {
	r.Helper()
	committer := commit.Committer{Store: r.Store, Term: r.Term, SavedIn: r.Term}
	for _, s := range shards {
		r.Upload(s)
		r.OK(committer.Commit(r.Context(), commit.Request{ID: r.Save(s.Seq).ID, Floor: r.Catalog().Floor}))
	}
}

// Frozen returns a state of several chunks that is always the same, so that each save of it
// borrows from the one before.
func Frozen() shard.State {
	weights := make([]float32, 256)
	for i := range weights {
		weights[i] = float32(i)
	}
	return shard.State{"weights": shard.Replicated(shard.Mem(weights), len(weights))}
}

// WantRows checks the ids that the catalog lists, which are given as in "1-1 1-3".
func (r *Run) WantRows(want string) {
	r.Helper()
	var ids []string
	for _, row := range r.Catalog().Rows {
		ids = append(ids, row.ID.String())
	}
	if got := strings.Join(ids, " "); got != want {
		r.Errorf("the catalog lists %q, want %q", got, want)
	}
}
