package session

import (
	"context"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
)

// call is one call to Save, and the writing of its shard. It is a drain.Shard.
type call struct {
	header    format.Header
	localOnly bool
	labels    format.Labels
	ticket    ledger.Ticket

	// These point at the caller's buffers, and are dropped when the call is finished.
	state *pack.State
	feed  *pack.Feed // of the last try at writing

	digest         *digest // of the state, or nil if that could not be read
	previousDigest *digest // that of the call before
	previousStamp  format.Stamp

	done          chan struct{} // closed when the call is finished
	err           error         // set before done is closed
	told          atomic.Bool   // The caller has been given err.
	mayBeRepeated atomic.Bool   // The caller may have seen an error of any kind.
}

func (s *Session) newCall(req Request) *call {
	every := s.cfg.Policy.EverySteps
	milestone := every > 0 && req.Step%every == 0
	return &call{done: make(chan struct{}), localOnly: req.LocalOnly, header: format.Header{
		Location: format.Location{Run: s.group.Term.Run}, Rank: s.cfg.Rank, World: s.cfg.World, Step: req.Step,
		MustCommit: !req.LocalOnly && (milestone || req.Labels.Pin != ""),
	}}
}

// Feed starts a try at writing the shard. The shard's stamp depends on its content, so it is
// filled in last, once every chunk has its checksum.
func (c *call) Feed(ctx context.Context) (*pack.Feed, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	feed, err := c.state.Feed(ctx, c.header, c.labels)
	if err != nil {
		return nil, err
	}
	feed.BeforeSeal = func() {
		c.digest = &digest{fingerprint: feed.Fingerprint(), content: feed.Content()}
		feed.Info.Stamp = c.stamp()
	}
	c.feed = feed
	return feed, nil
}

// Repeatable reports whether the state can be read again.
func (c *call) Repeatable() bool { return c.state.Repeatable() }

func (c *call) isDone() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// wait returns once a call, which may be nil, is finished.
func (c *call) wait(ctx context.Context) error {
	if c == nil || c.isDone() {
		return nil
	}
	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// takeError returns the error of a finished call, which may be nil, but only the first time.
func (c *call) takeError() error {
	if c == nil {
		return nil
	}
	told := c.told.Swap(true)
	if told {
		return nil
	}
	return c.err
}
