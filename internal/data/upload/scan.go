package upload

import (
	"context"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/nan"
	"github.com/cairnckpt/cairn/shard"
)

// scan finds the parts of one feed that hold NaN. It looks at each batch just after that has
// been verified, while the bytes are still in the processor's cache.
type scan struct {
	feed   *pack.Feed
	found  []atomic.Bool // by part
	missed bool          // Some chunk could not be read.
}

func newScan(feed *pack.Feed) *scan {
	return &scan{feed: feed, found: make([]atomic.Bool, len(feed.DTypes))}
}

// wants reports whether a chunk could tell anything new. A copy has its original's findings.
func (s *scan) wants(c *format.Chunk) bool {
	return !s.feed.Info.NaN.Whole && nan.Possible(s.feed.DTypes[c.Part]) && !s.found[c.Part].Load()
}

// look scans chunks whose plain bytes lie end to end in data. Calls may run at once.
func (s *scan) look(chunks []*format.Chunk, data []byte) {
	for _, c := range chunks {
		if s.wants(c) && nan.In(s.feed.DTypes[c.Part], data[:c.Plain]) {
			s.found[c.Part].Store(true)
		}
		data = data[c.Plain:]
	}
}

// scanBorrowed reads and scans borrowed chunks, which the upload does not otherwise read. The
// save is sound without them, so one that cannot be read only leaves the scan unfinished.
func (u *Uploader) scanBorrowed(ctx context.Context, s *scan, chunks []format.Chunk) error {
	if len(chunks) == 0 {
		return nil
	}
	buf, err := u.buffers.Get(ctx)
	if err != nil {
		return err
	}
	defer u.buffers.Put(buf)
	for i := 0; i < len(chunks) && ctx.Err() == nil; i++ {
		if !s.wants(&chunks[i]) {
			continue
		}
		one := []*format.Chunk{&chunks[i]}
		if err := s.feed.Read(ctx, one, buf); err != nil {
			s.missed = true
			continue
		}
		s.look(one, buf)
		u.cfg.Activity.Add(int(chunks[i].Plain))
	}
	return context.Cause(ctx)
}

// record puts the findings in the feed's info. Call it once every batch has been looked at.
func (s *scan) record() (err error) {
	if s.feed.Info.NaN.Whole {
		return nil
	}
	result := format.NaNScan{Whole: !s.missed}
	var parts []format.Part
	for i := range s.found {
		if !s.found[i].Load() {
			continue
		}
		if parts == nil {
			parts, err = format.DecodeLayout(nil, s.feed.Layout)
			if err != nil {
				return err
			}
		}
		result.Tensors = append(result.Tensors, format.HashName(parts[i].Name))
	}
	s.feed.Info.NaN = result
	return nil
}

// cleanTypes returns, for each part of a stored shard, the type as which it is known to have no
// NaN, or "". Whoever borrows its chunks as that type need not scan them.
func cleanTypes(s *format.Shard, dtypes []shard.DType) []shard.DType {
	if !s.Info.NaN.Whole {
		return make([]shard.DType, len(dtypes))
	}
	if len(s.Info.NaN.Tensors) == 0 {
		return dtypes
	}
	clean := make([]shard.DType, len(dtypes))
	parts, err := format.DecodeLayout(nil, s.Layout)
	if err != nil {
		return clean
	}
	hasNaN := s.Info.NaN.Set()
	for i := range parts {
		if !hasNaN[format.HashName(parts[i].Name)] {
			clean[i] = dtypes[i]
		}
	}
	return clean
}
