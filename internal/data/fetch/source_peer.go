package fetch

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/format"
)

// peerTries is how often in a row a peer may fail to deliver before a read goes on without it.
const peerTries = 3

// peerSource reads a shard's file in the spool of another rank. A peer that fails, stalls or
// sends bad bytes costs a warning, and says nothing about the checkpoint.
type peerSource struct {
	*Fetcher
	holder   int
	open     func() (*peer.Shard, error) // asks the peer only when it is first called
	failures atomic.Int32                // since the peer last delivered
}

// peerSources returns a source for each rank that may have a file of the shard x.
func (f *Fetcher) peerSources(ctx context.Context, x *format.Index) sources {
	var list sources
	for _, holder := range f.Peers.Holders(f.Manifest.ID, x.Rank) {
		open := func() (sh *peer.Shard, err error) {
			for try := 0; sh == nil && try < peerTries; try++ {
				sh, err = f.openOnPeer(ctx, holder, x)
			}
			return sh, err
		}
		list = append(list, &peerSource{Fetcher: f, holder: holder, open: wait.Once(open)})
	}
	return list
}

// openOnPeer opens a peer's file of the shard x. Only the offsets in its index are believed.
func (f *Fetcher) openOnPeer(ctx context.Context, holder int, x *format.Index) (*peer.Shard, error) {
	sh, err := f.Peers.OpenShard(ctx, holder, f.Manifest.ID, x.Rank, f.Manifest.Shards[x.Rank].Content)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(sh.Chunks, x.Chunks, func(a, b format.Chunk) bool { return a.Sum == b.Sum && a.Plain == b.Plain }) {
		return nil, errors.New("its file has other chunks than were saved")
	}
	return sh, nil
}

func (s *peerSource) read(ctx context.Context, req request, rest sources) error {
	for len(req.chunks) > 0 && s.failures.Load() < peerTries {
		delivered, err := s.readSpan(ctx, req)
		req.chunks = req.chunks[delivered:]
		if delivered > 0 {
			s.failures.Store(0)
		}
		if err := endsRead(ctx, err); err != nil {
			return err
		}
		if err != nil {
			s.failures.Add(1)
			s.warnOfPeer(s.holder, err)
		}
	}
	return rest.read(ctx, req)
}

// readSpan makes one request, for as many of the chunks as are neighbours in the peer's file.
func (s *peerSource) readSpan(ctx context.Context, req request) (delivered int, err error) {
	sh, err := s.open()
	if err != nil {
		return 0, err
	}
	span := req.chunks[:nextSpan(sh.Chunks, req.chunks)]
	start, size := rangeOf(sh.Chunks, span)
	body, err := sh.Section(ctx, start, size)
	if err != nil {
		return 0, err
	}
	defer func() { _ = body.Close() }() // every byte that was used has been verified
	return req.worker.stream(body, sh.Chunks, span, req.to.countedIn(&s.Read.Peers))
}

// endsRead returns the error, if any, that no other source can get past, given that of a
// request to a peer.
func endsRead(ctx context.Context, err error) error {
	if isSinkError(err) {
		return err
	}
	return context.Cause(ctx)
}

func (f *Fetcher) warnOfPeer(rank int, err error) {
	f.warnOnce(rank, "failed to read from a peer; trying again or elsewhere", "peer", f.Peers.Name(rank), "error", err)
}

func (*peerSource) close() {}
