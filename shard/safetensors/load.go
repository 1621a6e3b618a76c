package safetensors

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

const (
	readers   = 16      // enough reads in flight for a network mount
	readBytes = 1 << 20 // the longest read, and so the most that a reader buffers
	gapBytes  = 4 << 10 // less than this between wanted rows is read with them
)

// Load fills the state, which may name any of the tensors in any layout, and
// reads only the parts of the files that it overlaps. It reports every mismatch
// at once, as [shard.ErrMismatch], before it touches a buffer. After any other
// error the buffers hold nothing of use. None is touched after Load returns.
//
// Tensors may share a buffer, wholly or in part, as tied weights do. If what is
// stored for them differs there, the error is an ErrMismatch that names both. It
// is found only by reading, so the buffers have then been written.
func (f *Files) Load(ctx context.Context, state shard.State) error {
	plan, err := place.Match(state, f.entries, shard.Self)
	if err != nil {
		return err
	}
	if unscaled := plan.Unscaled(f.entries); len(unscaled) > 0 && f.Logger != nil {
		f.Logger.Warn(unscaled[0])
	}
	for _, pass := range place.Passes(plan.Targets, f.entries) {
		if err := f.fill(ctx, pass); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// task is as much of a target as one read can hold.
type task struct {
	target *place.Target
	want   region.Region
}

func (f *Files) fill(ctx context.Context, targets []place.Target) error {
	group, ctx := errgroup.WithContext(ctx)
	tasks := make(chan task, readers)
	for range readers {
		group.Go(func() error {
			r := reader{files: f}
			for t := range tasks {
				if err := r.read(ctx, t); err != nil {
					return fmt.Errorf("load %.200q: %w", f.entries[t.target.Entry].Name, err)
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(tasks)
		for i := range targets {
			t := &targets[i]
			step := readLen(f.entries[t.Entry].DType)
			for skip := 0; skip < t.Region.Count; skip += step {
				select {
				case tasks <- task{t, t.Region.Slice(skip, min(step, t.Region.Count-skip))}:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		}
		return nil
	})
	return group.Wait()
}

// readLen returns the number of elements in the longest read. It is a multiple of
// eight, so that a read ends on a byte even if elements are smaller than one.
func readLen(t shard.DType) int { return t.Len(readBytes) &^ 7 }

// reader does one task at a time.
type reader struct {
	files *Files
	buf   []byte
}

func (r *reader) read(ctx context.Context, t task) error {
	e := &r.files.entries[t.target.Entry]
	for _, p := range r.files.tensors[e.Name].pieces {
		if err := r.readPiece(ctx, t, e, p); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readPiece(ctx context.Context, t task, e *shard.Entry, p piece) error {
	for span := range spans(e.DType, p.region, t.want) {
		if err := ctx.Err(); err != nil {
			return err
		}
		off := int64(e.DType.Size(span.Skip))
		if direct := t.target.Direct(span); direct != nil {
			if _, err := p.ReadAt(direct, off); err != nil {
				return err
			}
			continue
		}
		size := e.DType.Size(span.Count)
		r.buf = slices.Grow(r.buf[:0], size)[:size]
		if _, err := p.ReadAt(r.buf, off); err != nil {
			return err
		}
		if _, err := t.target.Put(span, r.buf); err != nil {
			return err
		}
	}
	return nil
}

// spans yields the ranges of a stored piece to read for want. Each starts and
// ends on a wanted element, so the tasks of one target never fill the same one.
func spans(dtype shard.DType, stored, want region.Region) iter.Seq[region.Region] {
	return func(yield func(region.Region) bool) {
		gap, longest := dtype.Len(gapBytes), readLen(dtype)
		from, to := 0, 0
		for run := range region.Runs(stored, want) {
			if from < to && (run.Src-to >= gap || run.Src+run.Len-from > longest) {
				if !yield(stored.Slice(from, to-from)) {
					return
				}
				from = to
			}
			if from == to {
				from = run.Src
			}
			to = run.Src + run.Len
		}
		if from < to {
			yield(stored.Slice(from, to-from))
		}
	}
}
