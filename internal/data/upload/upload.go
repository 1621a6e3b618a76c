// Package upload writes a shard to the store, from a [pack.Feed].
//
// It first borrows: a chunk that equals one in the run's latest checkpoint, the base, is not
// sent again. The new shard only points into the older shard that stores it, its lender
// (borrow.go, base.go, retire.go). The other chunks are read in batches, compressed if the CPUs can keep
// up with the link (compress.go, gauge.go), and sent in order, followed by the shard's index
// (blocks.go). On the way it notes which tensors hold NaN (scan.go).
//
// A shard appears in the store whole or not at all, and is never replaced. So an upload can
// be tried again after any failure.
package upload

import (
	"context"
	"errors"
	"fmt"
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
	Meter       *object.Meter  // counts and paces what is sent
	Activity    *wait.Activity // optional; counts what is sent for the first time
	BlockSize   int            // the plain bytes in a batch, unless a shard needs larger ones
	Memory      int            // the budget for buffers, in bytes
	CPUs        int            // how many batches may be compressed at once
	Compression Compression
	NoBorrowing bool
	Rank, World int // the place of this process in its job, if it is in one
}

// Uploader uploads one shard at a time.
type Uploader struct {
	// Sent, if set, is told of plain bytes that are now stored or borrowed.
	Sent func(n int)

	cfg      Config
	turn     chan struct{} // a lock that is held during an upload, and guards buffers, last and furthest
	buffers  *pool.Pool
	encoders chan *encoder
	gauge    gauge
	last     *storedShard // the last upload, which is usually in the next one's base
	furthest furthest

	total, left atomic.Int64 // see Progress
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

// Upload stores a shard. If cat is not nil, it borrows from that catalog's latest checkpoint.
//
// If an earlier try has stored the shard, Upload succeeds if that holds the same state, and
// gives [fault.ErrAbandoned] if not. It gives [tier.ErrExists] if it cannot tell.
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
	u.sizeBuffers(feed)
	unscanned, err := u.borrow(ctx, feed, cat)
	if err != nil {
		return err
	}
	u.startProgress(feed)
	scan := newScan(feed)
	if err := u.scanBorrowed(ctx, scan, unscanned); err != nil {
		return err
	}

	var size int64 // of the whole shard; 0 until all of the feed has been read
	err = u.cfg.Store.Create(ctx, feed.Location.Shard(feed.Rank), u.parts(ctx, feed, scan, &size))
	if err == nil && !u.cfg.NoBorrowing {
		u.last = &storedShard{feed.Shard, size, feed.DTypes}
	}
	// Comparing takes the sums of all chunks. A feed from memory has those only once all of
	// it has been read.
	if errors.Is(err, tier.ErrExists) && (size > 0 || !feed.FromMemory()) {
		return u.compare(ctx, feed)
	}
	return err
}

// sizeBuffers makes sure that the buffers are large enough for the feed to fit in the number
// of blocks that a store allows an object. Azure allows 50,000, and a store that allows fewer says
// what size it wants.
func (u *Uploader) sizeBuffers(feed *pack.Feed) {
	const maxBlocks = 30_000
	size := u.cfg.BlockSize * int(1+feed.Info.Size/maxBlocks/int64(u.cfg.BlockSize))
	size = max(size, object.PartSize(u.cfg.Store, feed.Info.Size))
	if u.buffers != nil && u.buffers.Size() == size {
		return
	}
	if feed.FromMemory() {
		u.buffers = pool.New(size, u.cfg.Memory)
	} else {
		u.buffers = pool.NewHuge(size, u.cfg.Memory) // a disk may read into them
	}
}

// startProgress counts the feed's borrowed chunks as sent, and the others as left to send.
func (u *Uploader) startProgress(feed *pack.Feed) {
	var own int64
	for i := range feed.Chunks {
		if feed.Chunks[i].Lender == 0 {
			own += int64(feed.Chunks[i].Plain)
		}
	}
	u.total.Store(own)
	u.left.Store(own)
	u.sent(int(feed.Info.Size - own))
}

func (u *Uploader) sent(n int) {
	if u.Sent != nil {
		u.Sent(n)
	}
}

// compare checks that the shard which an earlier try stored holds this state.
func (u *Uploader) compare(ctx context.Context, feed *pack.Feed) error {
	stored, err := object.OpenListed(ctx, u.cfg.Store, feed.Location, feed.Rank, 0)
	if errors.Is(err, fault.ErrCorrupt) { // most likely the save is settled, and has been deleted
		return fmt.Errorf("%w: an earlier try at %s landed, and has been removed or cannot be read: %s", fault.ErrAbandoned, feed.ID, err.Error())
	}
	if err == nil && stored.Content != feed.Content() {
		err = fmt.Errorf("%w: an earlier try at %s landed after all, with other contents", fault.ErrAbandoned, feed.ID)
	}
	return err
}
