package checkpoint

import (
	"context"
	"maps"
	"math"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/drain"
)

// A rank may repeat, alone, a call to Save that returned an error. It cannot tell
// whether the other ranks are making that call too, so it notes what it does know:
// how the state compares with the last call's. Package drain counts the calls, and
// package commit compares what the shards say of them.

// digest identifies the state that a call was given.
type digest struct {
	fingerprint format.Sum // equal states have equal ones
	content     format.Sum // equal ones are of equal states; zero if a stream was not run
}

func (d *digest) sameContent(other *digest) bool {
	return d != nil && other != nil && d.content == other.content && d.content != format.Sum{}
}

// digestOf returns the digest of a feed whose chunks have their sums.
func digestOf(feed *pack.Feed, whole bool) *digest {
	d := &digest{fingerprint: feed.Fingerprint()}
	if whole {
		d.content = feed.Content()
	}
	return d
}

// readDigest reads a state without writing it or running its streams. It returns
// nil if it cannot. Memory is read whatever becomes of ctx, since that is quick,
// and the end of ctx is one reason for a repeat.
func (j *Job) readDigest(ctx context.Context, state *pack.State) *digest {
	if state == nil {
		return nil
	}
	if state.InMemory() {
		ctx = j.life
	}
	feed, err := state.Feed(ctx, format.Header{}, format.Labels{})
	if err != nil || feed.Sum(ctx, j.buffers) != nil {
		return nil
	}
	return digestOf(feed, !feed.HasStreams())
}

// compare says how a call stands to the one before it, which may be nil.
func (j *Job) compare(ctx context.Context, w, previous *write) drain.Repeat {
	if previous == nil || previous.header.Step != w.header.Step || !previous.erred.Load() {
		return drain.NoRepeat
	}
	if w.earlier != nil {
		w.digest = j.readDigest(ctx, w.state)
	}
	switch {
	case w.digest == nil:
		return drain.MaybeRepeat
	case w.digest.fingerprint != w.earlier.fingerprint:
		return drain.NoRepeat
	case w.digest.sameContent(w.earlier) && w.hasOptionsOf(previous):
		return drain.SameAgain
	}
	return drain.MaybeRepeat
}

func (w *write) hasOptionsOf(other *write) bool {
	sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
	return w.localOnly == other.localOnly && w.labels.Pin == other.labels.Pin &&
		maps.Equal(w.labels.Metadata, other.labels.Metadata) && maps.EqualFunc(w.labels.Metrics, other.labels.Metrics, sameBits)
}

// label says which of its step's saves a call's shard may stand for: its own, if
// its place is known, and those of the call before, if it has the same content.
func (w *write) label() format.Call {
	label := w.ticket.Label
	if w.ticket.Follows && w.digest.sameContent(w.earlier) && w.earlierLabel.First > 0 {
		label.First, label.Last = w.earlierLabel.First, max(label.Last, w.earlierLabel.Last)
	}
	return label
}
