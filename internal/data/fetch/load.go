package fetch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
)

// manyValues is how many values take some milliseconds to match.
const manyValues = 10_000

// Load fills a state from the checkpoint, reading only the chunks that overlap it. After an
// error, the state's buffers may hold anything, including bytes that failed their checksum.
func (f *Fetcher) Load(ctx context.Context, state shard.State) error {
	m := f.Manifest
	self := shard.Self
	if max(f.World, 1) == len(m.Shards) {
		self = shard.Rank(f.Rank)
	}
	awaitIndex := func() {}
	if len(state) >= manyValues && self != shard.Self {
		var stop func()
		awaitIndex, stop = f.readOwnIndex(ctx)
		defer stop()
	}
	plan, err := place.Match(state, m.Entries, self)
	if err != nil {
		return err
	}
	if unscaled := plan.Unscaled(m.Entries); len(unscaled) > 0 && f.Warn != nil {
		f.Warn(unscaled[0])
	}
	p := &Progress{Report: f.Progress, activity: f.Activity}
	passes := place.Passes(plan.Targets, m.Entries)
	for _, targets := range passes {
		for i := range targets {
			p.Total += int64(m.Entries[targets[i].Entry].DType.Size(targets[i].Region.Count))
		}
	}
	for _, o := range plan.Objects {
		p.Total += int64(m.Entries[o.Entry].Size)
	}
	awaitIndex()
	for _, targets := range passes {
		if err := f.loadTargets(ctx, targets, p); err != nil {
			return err
		}
	}
	if err := f.loadObjects(ctx, plan.Objects, p); err != nil {
		return err
	}
	f.noteLoaded(plan)
	return nil
}

// loadTargets fills the buffers of tensors, from several shards at once.
func (f *Fetcher) loadTargets(ctx context.Context, targets []place.Target, p *Progress) error {
	byRank := map[int]*demand{}
	var wanted int64
	holders := holderCache{}
	for i := range targets {
		t := &targets[i]
		wanted += int64(t.Region.Count)
		found := holders.find(f.Manifest.Placements[t.Entry], t.Region)
		for _, rank := range found.ranks {
			d := byRank[rank]
			if d == nil {
				d = &demand{targets: make([]*place.Target, 0, len(targets)/len(f.Manifest.Shards))}
				byRank[rank] = d
			}
			d.targets, d.shared = append(d.targets, t), d.shared || f.World > 1 && (t.Replicated || found.cuts)
		}
	}

	var filled atomic.Int64
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(object.Parallel / 2)
	for _, rank := range rotate(slices.Sorted(maps.Keys(byRank)), f.Rank, f.World) {
		g.Go(func() error { return f.loadFromShard(ctx, rank, byRank[rank], &filled, p) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	if filled.Load() != wanted {
		return f.manifestDamage()
	}
	return nil
}

// demand is what a load wants of one shard.
type demand struct {
	targets []*place.Target // in name order
	shared  bool            // Other ranks may want some of the same chunks.
}

// holderCache remembers the last search of each placement. A search goes through every
// rank's piece, and tensors that are laid out alike repeat the same one.
type holderCache map[*format.Placement]*search

type search struct {
	wanted region.Region
	ranks  []int // that hold some of it, each once
	cuts   bool  // It has only a part of some piece.
}

func (h holderCache) find(p *format.Placement, r region.Region) *search {
	if last := h[p]; last != nil && last.wanted.Equal(r) {
		return last
	}
	s := &search{wanted: r}
	for rank, piece := range p.Pieces() {
		if region.Overlaps(piece, r) {
			s.ranks, s.cuts = append(s.ranks, rank), s.cuts || !region.Contains(r, piece)
		}
	}
	slices.Sort(s.ranks)
	s.ranks = slices.Compact(s.ranks)
	h[p] = s
	return s
}

// manifestDamage is the error for shards that lack something which the manifest lists.
func (f *Fetcher) manifestDamage() error {
	return object.ReadError(f.Manifest.ID, f.Manifest.Path(format.ManifestFile), fmt.Errorf("%w: the shards do not hold what it says", fault.ErrCorrupt))
}

// want is a chunk that a target needs.
type want struct {
	chunk  int
	target *place.Target
}

// loadFromShard gives targets what one shard holds of them, and adds the number of
// elements to filled.
func (f *Fetcher) loadFromShard(ctx context.Context, rank int, d *demand, filled *atomic.Int64, p *Progress) error {
	mode := cacheIfPresent
	if f.Peers != nil || d.shared {
		mode = cacheIfPossible
	}
	r, err := f.openShard(ctx, rank, mode)
	if err != nil {
		return err
	}
	defer r.close()
	x := r.index
	wants, err := f.wants(x, d.targets)
	if err != nil {
		return err
	}
	// The wants of a chunk are wants[starts[chunk]:starts[chunk+1]].
	starts, chunks := make([]int32, len(x.Chunks)+1), make([]int, 0, len(wants))
	shared := make([]bool, len(x.Chunks))
	for i, w := range wants {
		if i == 0 || wants[i-1].chunk != w.chunk {
			shared[w.chunk] = d.shared && othersWant(w.target, x.RegionOf(w.chunk))
			chunks = append(chunks, w.chunk)
			starts[w.chunk] = int32(i)
		}
		starts[w.chunk+1] = int32(i + 1)
	}
	return r.read(ctx, chunks, sink{
		shared: func(chunk int) bool { return shared[chunk] },
		direct: func(chunk int) []byte { return wants[starts[chunk]].target.Direct(x.RegionOf(chunk)) },
		put: func(chunk int, plain []byte, inPlace bool) error {
			src := x.RegionOf(chunk)
			for i, w := range wants[starts[chunk]:starts[chunk+1]] {
				n := src.Count
				if i > 0 || !inPlace { // only the first target can have had the chunk read into it
					var err error
					if n, err = w.target.Put(src, plain); err != nil {
						return fmt.Errorf("restore %q: %w", f.Manifest.Entries[w.target.Entry].Name, err)
					}
				}
				filled.Add(int64(n))
				p.Add(x.Parts[x.Chunks[chunk].Part].DType.Size(n))
			}
			return nil
		},
	})
}

// othersWant reports whether the other ranks of a job want a chunk too. They do if the tensor is
// replicated, or if they need the rest of a chunk that this rank needs a part of.
func othersWant(t *place.Target, chunk region.Region) bool {
	return t.Replicated || !region.Contains(t.Region, chunk)
}

// wants pairs targets, which are in name order, with the chunks of a shard that overlap
// them. The pairs are in chunk order.
func (f *Fetcher) wants(x *format.Index, targets []*place.Target) ([]want, error) {
	wants := make([]want, 0, len(targets))
	first := 0
	for _, t := range targets {
		entry := &f.Manifest.Entries[t.Entry]
		for first < len(x.Parts) && x.Parts[first].Name < entry.Name {
			first++
		}
		for i := first; i < len(x.Parts) && x.Parts[i].Name == entry.Name; i++ {
			part := &x.Parts[i]
			if part.DType != entry.DType || !slices.Equal(part.Shape, entry.Shape) {
				return nil, f.manifestDamage()
			}
			for chunk, end := x.ChunksOf(i); chunk < end; chunk++ {
				if region.Overlaps(x.RegionOf(chunk), t.Region) {
					wants = append(wants, want{chunk, t})
				}
			}
		}
	}
	if order := func(a, b want) int { return cmp.Compare(a.chunk, b.chunk) }; !slices.IsSortedFunc(wants, order) {
		slices.SortStableFunc(wants, order)
	}
	return wants, nil
}
