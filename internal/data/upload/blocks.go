package upload

import (
	"context"
	"iter"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/tier"
)

// block is a batch that is being read and encoded. Its data and err are set once ready is
// closed.
type block struct {
	*pack.Batch        // nil if the block only carries an error
	data        []byte // as it is to be stored, in the batch's buffer
	err         error
	ready       chan struct{}
}

// discard waits for a block that will not be sent, and gives its buffer back.
func (b *block) discard() {
	<-b.ready
	if b.Batch != nil {
		b.Release()
	}
}

// parts yields the shard's bytes to the store. Blocks are prepared in parallel, ahead of the
// store, and their chunks get their offsets as the blocks leave in order. Once the feed is
// sealed, parts sets size to that of the whole shard.
func (u *Uploader) parts(ctx context.Context, feed *pack.Feed, scan *scan, size *int64) iter.Seq2[tier.Part, error] {
	return func(yield func(tier.Part, error) bool) {
		// A small shard is gathered and sent with its tail, so that it takes one request.
		small := feed.Info.Size <= int64(u.buffers.Size()/4) && !feed.HasStreams()
		var gathered []byte

		ctx, cancel := context.WithCancel(ctx)
		blocks := u.prepare(ctx, feed, scan)
		defer func() {
			cancel()
			for b := range blocks {
				b.discard()
			}
		}()

		var end int64
		try := u.beginTry(feed)
		for b := range blocks {
			activity := try.nextPart()
			if err := u.admit(ctx, b, activity); err != nil {
				b.discard()
				yield(tier.Part{}, err)
				return
			}
			for _, c := range b.Chunks {
				c.Offset = end
				end = c.End()
			}
			if small {
				gathered = append(gathered, b.data...)
			}
			done := u.startSending(b, activity)
			if small || len(b.data) == 0 {
				done()
				continue
			}
			if !yield(tier.Part{Data: b.data, Done: done}, nil) {
				return
			}
		}

		var tail []byte
		err := scan.record()
		if err == nil {
			tail, err = feed.Seal(end)
		}
		if err == nil {
			*size = end + int64(len(tail))
			err = u.pace(ctx, tail, try.nextPart())
		}
		if err != nil {
			yield(tier.Part{}, err)
			return
		}
		if len(gathered) > 0 {
			tail = slices.Concat(gathered, tail)
		}
		yield(tier.Part{Data: tail}, nil)
	}
}

// admit waits until a block is ready, and the meter lets it cross.
func (u *Uploader) admit(ctx context.Context, b *block, activity *wait.Activity) error {
	<-b.ready
	if b.err != nil {
		return b.err
	}
	return u.pace(ctx, b.data, activity)
}

func (u *Uploader) pace(ctx context.Context, data []byte, activity *wait.Activity) error {
	return activity.Pace(func() error { return u.cfg.Meter.Admit(ctx, int64(len(data))) })
}

// startSending notes that a block is in flight. The function that it returns must be called
// when the store has finished with the block's data, and gives the buffer back.
func (u *Uploader) startSending(b *block, activity *wait.Activity) (done func()) {
	u.gauge.blockStarted()
	return func() {
		u.gauge.blockFinished(len(b.data))
		u.left.Add(-int64(b.Size))
		u.sent(b.Size)
		activity.Add(b.Size)
		b.Release()
	}
}

// prepare starts on each batch as soon as there is a buffer for it. The caller must receive
// until the channel is closed, and send or discard each block.
func (u *Uploader) prepare(ctx context.Context, feed *pack.Feed, scan *scan) <-chan *block {
	// The channel is short, so that most buffers are in flight and not waiting here, and so
	// that the choice to compress rests on recent speeds.
	blocks := make(chan *block, 2+u.cfg.CPUs)
	go func() {
		defer close(blocks)
		// The caller's streams run on this goroutine, where the caller could not recover a panic.
		if err := fault.Guard(func() error { return u.startBlocks(ctx, feed, scan, blocks) }); err != nil {
			failed := &block{err: err, ready: make(chan struct{})}
			close(failed.ready)
			blocks <- failed
		}
	}()
	return blocks
}

func (u *Uploader) startBlocks(ctx context.Context, feed *pack.Feed, scan *scan, blocks chan<- *block) error {
	first := true
	for batch, err := range feed.Batches(ctx, u.buffers, false) {
		if err != nil {
			return err
		}
		b := &block{Batch: batch, ready: make(chan struct{})}
		blocks <- b
		compress := u.shouldCompress(first)
		first = false
		go func() {
			defer close(b.ready)
			b.data, b.err = batch.Load(ctx)
			if b.err == nil {
				scan.look(batch.Chunks, b.data)
				b.data = u.encode(feed, batch, b.data, compress)
			}
		}()
	}
	return nil
}
