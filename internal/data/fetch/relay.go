package fetch

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/format"
)

// Relay downloads chunks for other nodes, through this node's cache, so that each leaves the
// store once. It has workers of its own: those of this rank's restore may all be waiting for
// other relays.
type Relay struct {
	open func(context.Context, format.ID) (*Fetcher, error)

	turn    chan struct{} // a lock that guards fetcher
	fetcher *Fetcher      // of the save that was last asked for
}

// ServeRelay has a mesh answer requests for stored chunks. Open must refuse any save that the
// job has no cause to restore. The Fetcher that it returns must have no Peers.
func ServeRelay(m *peer.Mesh, open func(context.Context, format.ID) (*Fetcher, error)) *Relay {
	r := &Relay{open: open, turn: make(chan struct{}, 1)}
	peer.Handle(m, "relay", r.answer)
	return r
}

// Release frees the relay's buffers until it is next asked for something.
func (r *Relay) Release() {
	select {
	case r.turn <- struct{}{}:
		r.fetcher = nil
		<-r.turn
	default: // It is being asked now.
	}
}

func (r *Relay) fetcherOf(ctx context.Context, save format.ID) (_ *Fetcher, err error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if r.fetcher == nil || r.fetcher.Manifest.ID != save {
		r.fetcher, err = r.open(ctx, save)
	}
	return r.fetcher, err
}

func (r *Relay) answer(ctx context.Context, reply *peer.Reply, q relayQuery) error {
	frames := &frameWriter{turn: make(chan struct{}, 1), reply: reply}
	ctx, cancel := context.WithCancel(ctx)
	var reassuring sync.WaitGroup
	defer reassuring.Wait()
	defer cancel()
	reassuring.Go(func() {
		for wait.Sleep(ctx, peer.Patience/2) == nil {
			_ = frames.write(stillWaiting, nil) // The next chunk fails too.
		}
	})

	f, err := r.fetcherOf(ctx, q.Save)
	if err != nil {
		return err
	}
	if q.Rank < 0 || q.Rank >= len(f.Manifest.Shards) || f.Draft.lacks(q.Rank) {
		return fmt.Errorf("%w: the store has no shard of rank %d", peer.ErrBadRequest, q.Rank)
	}
	shard, err := f.openShard(ctx, q.Rank, cacheIfPossible)
	if err != nil {
		return err
	}
	defer shard.close()
	for i, chunk := range q.Chunks {
		if chunk < 0 || chunk >= len(shard.index.Chunks) || i > 0 && chunk <= q.Chunks[i-1] {
			return fmt.Errorf("%w: chunk %d is out of range or out of order", peer.ErrBadRequest, chunk)
		}
	}
	return shard.read(ctx, q.Chunks, sink{
		shared: func(int) bool { return true },
		put:    func(chunk int, plain []byte, _ bool) error { return frames.write(uint32(chunk), plain) },
	})
}

// frameWriter writes the frames that [relayQuery] describes, from several goroutines.
type frameWriter struct {
	turn  chan struct{} // a lock that is held while the caller is slow to read
	reply *peer.Reply
}

func (w *frameWriter) write(number uint32, plain []byte) error {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	if err := binary.Write(w.reply, binary.LittleEndian, number); err != nil {
		return err
	}
	if number == stillWaiting {
		return w.reply.Flush()
	}
	_, err := w.reply.Write(plain)
	return err
}
