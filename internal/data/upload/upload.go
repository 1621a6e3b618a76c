// Package upload writes a shard to the store. On the way it borrows the chunks
// that the store already has, and compresses the rest.
package upload

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Config is what an Uploader needs.
type Config struct {
	Store       tier.Store
	Meter       *object.Meter
	BlockSize   int
	Memory      int
	CPUs        int
	Compression Compression
	NoBorrowing bool
	Rank, World int // of the process, if it is one of a job's
}

// Uploader uploads one shard at a time.
type Uploader struct {
	// Sent, if set, is told of plain bytes that are now stored or borrowed.
	Sent func(n int)

	cfg      Config
	turn     chan struct{} // held for an upload, which owns the buffers
	buffers  *pool.Pool
	encoders chan *encoder
	gauge    gauge
	last     *uploaded // usually the next upload's base

	total, left atomic.Int64
}

// New returns an Uploader. It allocates no buffer until it needs one.
func New(cfg Config) *Uploader {
	u := &Uploader{cfg: cfg, turn: make(chan struct{}, 1), encoders: make(chan *encoder, cfg.CPUs)}
	for range cfg.CPUs {
		u.encoders <- &encoder{}
	}
	return u
}

// Progress returns the plain bytes that the current or last upload has to send,
// and how many of those are still unsent.
func (u *Uploader) Progress() (total, left int64) { return u.total.Load(), u.left.Load() }

// Upload stores a shard, or finds that it is stored already. If cat is not nil,
// it borrows from that catalog's latest checkpoint.
func (u *Uploader) Upload(ctx context.Context, feed *pack.Feed, cat *catalog.Catalog) error {
	select {
	case u.turn <- struct{}{}:
		defer func() { <-u.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err := wait.Stagger(ctx, u.cfg.Rank, u.cfg.World); err != nil {
		return err
	}
	// Stores limit the parts of an object: Azure to 50,000.
	const maxBlocks = 30_000
	size := u.cfg.BlockSize * int(1+feed.Info.Size/maxBlocks/int64(u.cfg.BlockSize))
	if u.buffers == nil || u.buffers.Size() != size {
		u.buffers = pool.New(size, u.cfg.Memory)
		if !feed.FromMemory() {
			u.buffers = pool.NewHuge(size, u.cfg.Memory)
		}
	}
	if err := u.borrow(ctx, feed, cat); err != nil {
		return err
	}
	var own int64
	for i := range feed.Chunks {
		if feed.Chunks[i].Lender == 0 {
			own += int64(feed.Chunks[i].Plain)
		}
	}
	u.total.Store(own)
	u.left.Store(own)
	u.sent(int(feed.Info.Size - own))

	var sealed int64
	err := u.cfg.Store.Create(ctx, feed.Location.Shard(feed.Rank), u.parts(ctx, feed, &sealed))
	if err == nil && !u.cfg.NoBorrowing {
		u.last = &uploaded{feed.Shard, sealed}
	}
	// A state in memory has its sums only once all of it has been read.
	if errors.Is(err, tier.ErrExists) && (sealed > 0 || !feed.FromMemory()) {
		return u.compare(ctx, feed)
	}
	return err
}

func (u *Uploader) sent(n int) {
	if u.Sent != nil {
		u.Sent(n)
	}
}

// compare checks that the shard which an earlier try stored holds this state.
func (u *Uploader) compare(ctx context.Context, feed *pack.Feed) error {
	stored, err := object.OpenListed(ctx, u.cfg.Store, feed.Location, feed.Rank, 0)
	if errors.Is(err, fault.ErrCorrupt) { // most likely the save was settled, and collected
		return fmt.Errorf("%w: an earlier try at %s landed, and has been removed or cannot be read: %s", fault.ErrAbandoned, feed.ID, err.Error())
	}
	if err == nil && stored.Content != feed.Content() {
		err = fmt.Errorf("%w: an earlier try at %s landed after all, with other contents", fault.ErrAbandoned, feed.ID)
	}
	return err
}

// block is a batch being made ready to send.
type block struct {
	*pack.Batch
	data  []byte
	err   error
	ready chan struct{}
}

// parts yields the shard's bytes. Batches are read and encoded in parallel,
// ahead of the store, and take their offsets as they leave in order. Once the
// feed is sealed, it notes the shard's size.
func (u *Uploader) parts(ctx context.Context, feed *pack.Feed, sealed *int64) iter.Seq2[tier.Part, error] {
	return func(yield func(tier.Part, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		// A small shard goes as one part with its tail, in one request.
		var small []byte
		whole := feed.Info.Size <= int64(u.buffers.Size()/4) && !feed.HasStreams()
		blocks := u.prepare(ctx, feed)
		defer func() {
			cancel()
			for b := range blocks {
				if <-b.ready; b.Batch != nil {
					b.Release()
				}
			}
		}()

		var end int64
		for b := range blocks {
			if <-b.ready; b.err == nil {
				b.err = u.cfg.Meter.Admit(ctx, int64(len(b.data)))
			}
			if b.err != nil {
				if b.Batch != nil {
					b.Release()
				}
				yield(tier.Part{}, b.err)
				return
			}
			for _, c := range b.Chunks {
				c.Offset = end
				end = c.End()
			}
			if whole {
				small = append(small, b.data...)
			}
			u.gauge.depart()
			done := func() {
				u.gauge.arrive(len(b.data))
				u.left.Add(-int64(b.Size))
				u.sent(b.Size)
				b.Release()
			}
			if whole || len(b.data) == 0 {
				done()
			} else if !yield(tier.Part{Data: b.data, Done: done}, nil) {
				return
			}
		}
		tail, err := feed.Seal(end)
		if err == nil {
			*sealed = end + int64(len(tail))
			err = u.cfg.Meter.Admit(ctx, int64(len(tail)))
		}
		if err != nil {
			yield(tier.Part{}, err)
			return
		}
		yield(tier.Part{Data: slices.Concat(small, tail)}, nil)
	}
}

// prepare starts on each batch as soon as there is a buffer for it. The caller
// must drain the channel, and release the batches.
func (u *Uploader) prepare(ctx context.Context, feed *pack.Feed) <-chan *block {
	// A short lead keeps the buffers on the wire, and the choice to compress fresh.
	blocks := make(chan *block, 2+u.cfg.CPUs)
	go func() {
		defer close(blocks)
		// Streams run on this goroutine.
		if err := fault.Guard(func() error { return u.startBlocks(ctx, feed, blocks) }); err != nil {
			failed := &block{err: err, ready: make(chan struct{})}
			close(failed.ready)
			blocks <- failed
		}
	}()
	return blocks
}

func (u *Uploader) startBlocks(ctx context.Context, feed *pack.Feed, blocks chan<- *block) error {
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
			if b.data, b.err = batch.Load(ctx); b.err == nil {
				b.data = u.encode(feed, batch, b.data, compress)
			}
		}()
	}
	return nil
}
