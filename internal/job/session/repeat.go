package session

import (
	"context"
	"maps"
	"math"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
)

// A rank may repeat, alone, a call to Save that returned an error. It cannot tell whether
// the other ranks are making that call too, so it records what it does know: how the state
// compares with the last call's. Package ledger counts the calls, and package commit
// compares what the shards say of them.

// digest identifies the state that a call was given. One checksum is not enough, because a
// binary value or a stream may give different bytes for the same state.
type digest struct {
	// fingerprint leaves those values out, so different fingerprints prove different states.
	fingerprint format.Sum
	// content covers every byte, so equal contents prove equal states. It is zero
	// if a stream was not run.
	content format.Sum
}

func (d *digest) sameContent(other *digest) bool {
	return d != nil && other != nil && d.content == other.content && d.content != format.Sum{}
}

// keepDigest gives a call its digest, if writing has not, while the state may still be read.
// It runs no stream. It reads memory even if ctx has ended, since that is quick, and a
// cancelled call is one that may well be repeated.
func (s *Session) keepDigest(ctx context.Context, c *call) {
	if c.digest != nil || c.state == nil {
		return
	}
	if c.state.InMemory() {
		ctx = s.life
	}
	feed, err := c.state.Feed(ctx, format.Header{}, format.Labels{})
	if err == nil {
		err = feed.Sum(ctx, s.cfg.Buffers.Blocks)
	}
	if err != nil {
		return
	}
	c.digest = &digest{fingerprint: feed.Fingerprint()}
	if !feed.HasStreams() {
		c.digest.content = feed.Content()
	}
}

// relate records in a call what it needs to know of the one before it, which may be nil, and
// says whether it may be a repeat of that one.
func (s *Session) relate(ctx context.Context, c, previous *call) ledger.Repeat {
	if previous != nil && previous.isDone() {
		c.previousDigest, c.previousStamp = previous.digest, previous.stamp()
	}
	if previous == nil || previous.header.Step != c.header.Step || !previous.mayBeRepeated.Load() {
		return ledger.NoRepeat
	}
	if c.previousDigest != nil {
		s.keepDigest(ctx, c)
	}
	switch {
	case c.digest == nil:
		return ledger.MaybeRepeat
	case c.digest.fingerprint != c.previousDigest.fingerprint:
		return ledger.NoRepeat
	case c.digest.sameContent(c.previousDigest) && c.hasOptionsOf(previous):
		return ledger.SameAgain
	}
	return ledger.MaybeRepeat
}

func (c *call) hasOptionsOf(other *call) bool {
	sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
	return c.localOnly == other.localOnly && c.labels.Pin == other.labels.Pin &&
		maps.Equal(c.labels.Metadata, other.labels.Metadata) && maps.EqualFunc(c.labels.Metrics, other.labels.Metrics, sameBits)
}

// stamp says which of its step's saves a call's shard may stand for: its own, if its place in
// the series is known, and those of the call before, if it has the same content.
func (c *call) stamp() format.Stamp {
	stamp := c.ticket.Stamp
	if c.ticket.Follows && c.digest.sameContent(c.previousDigest) && c.previousStamp.First > 0 {
		stamp.First, stamp.Last = c.previousStamp.First, max(stamp.Last, c.previousStamp.Last)
	}
	return stamp
}
