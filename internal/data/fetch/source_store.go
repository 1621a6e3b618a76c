package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// storeSource downloads chunks from the store, each from the shard that holds it: the
// checkpoint's own, or a lender. It is always the last source, and passes nothing on.
type storeSource struct {
	store    tier.Store
	meter    *object.Meter
	activity *wait.Activity
	count    *atomic.Int64
	// index returns the stored shard's index. It is a function so that a shard which
	// nearer sources supply in full costs no request.
	index func() (*format.Index, error)
}

func (s *storeSource) read(ctx context.Context, req request, _ sources) error {
	x, err := s.index()
	if err != nil {
		return err
	}
	// Chunks that are neighbours in the spool may lie in several shards of the store.
	for _, span := range spansOf(x.Chunks, nil, req.chunks) {
		save, rank := x.StoredIn(&x.Chunks[span[0]])
		for len(span) > 0 {
			delivered, err := s.readSpan(ctx, req.worker, save.Shard(rank), x, span, req.to.countedIn(s.count))
			if err != nil {
				return err
			}
			span = span[delivered:]
		}
	}
	return nil
}

// readSpan delivers the chunks that one ranged read of the named object brings, and returns
// how many there were. A bad chunk is read again before it is reported as damage. If it is then good,
// readSpan may stop after it, and leave the rest of the span to the next call.
func (s *storeSource) readSpan(ctx context.Context, w *worker, name string, x *format.Index, span []int, to sink) (delivered int, err error) {
	save, _ := x.StoredIn(&x.Chunks[span[0]])
	// The sink's error is hidden from Reread. It may wrap anything, even an error that
	// would pass for damage.
	var sinkErr error
	err = object.Reread(func() error {
		n, err := s.download(ctx, w, name, x.Chunks, span, to)
		delivered += n
		span = span[n:]
		if isSinkError(err) {
			sinkErr = err
			return nil
		}
		if err != nil && !errors.Is(err, object.ErrShort) {
			// Only the bad chunk is read again, so that each chunk after it gets a full
			// set of tries. A reply that is cut short does not say which chunk is bad.
			span = span[:1]
		}
		return err
	})
	return delivered, cmp.Or(sinkErr, object.ReadError(save.ID, name, err))
}

// download makes one request for a span of the named object.
func (s *storeSource) download(ctx context.Context, w *worker, name string, table []format.Chunk, span []int, to sink) (delivered int, err error) {
	start, size := rangeOf(table, span)
	if size == 0 { // the chunks are all zeros, of which nothing is stored
		return w.stream(nil, table, span, to)
	}
	if err := s.activity.Pace(func() error { return s.meter.Admit(ctx, size) }); err != nil {
		return 0, err
	}
	r, err := s.store.Read(ctx, name, start, size)
	if err != nil {
		return 0, err
	}
	defer func() { _ = r.Close() }() // every byte that was used has been verified
	return w.stream(countingReader{r, s.activity}, table, span, to)
}

// countingReader counts bytes as they arrive, since on a slow link a whole chunk takes long.
type countingReader struct {
	io.Reader
	activity *wait.Activity
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.activity.Add(n)
	return n, err
}

func (*storeSource) close() {}
