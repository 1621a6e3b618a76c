package checkpoint

import (
	"maps"
	"math"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/pack"
	"github.com/cairnckpt/cairn/shard"
)

// Ranks match their saves by counting them, and a rank may repeat, alone, a call
// that returned an error. A repeat must therefore not count, and a new save must:
// under the old id, its shard would commit beside other ranks' older ones. The
// step does not tell the two apart, since it may be saved twice. The state does.

// alreadyWritten returns the last write, if it returned only the news of some
// other trouble and this call repeats it. If instead the last write failed and
// this call does not repeat it, that save is given up.
func (j *Job) alreadyWritten(step int64, state shard.State, opts SaveOptions) *write {
	last, reported := j.lastWrite(), j.reported
	j.reported = nil
	switch {
	case last == nil || last.header.Step != step:
	case last.err != nil:
		if j.hasChanged(last, state) {
			j.ledger.GiveUp()
		}
	case last == reported && last.hasOptions(opts) && !j.hasChanged(last, state):
		return last
	}
	return nil
}

func (w *write) hasOptions(opts SaveOptions) bool {
	sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
	return w.localOnly == opts.LocalOnly && w.labels.Pin == opts.Pin &&
		maps.Equal(w.labels.Metadata, opts.Metadata) && maps.EqualFunc(w.labels.Metrics, opts.Metrics, sameBits)
}

// hasChanged reports whether state is known not to be what w was given.
func (j *Job) hasChanged(w *write, state shard.State) bool {
	if w.fingerprint == nil {
		return false
	}
	packed, err := j.pack(state)
	if err != nil {
		return true // the other could be packed
	}
	now := j.fingerprint(packed)
	return now != nil && *now != *w.fingerprint
}

// fingerprint reads a state without writing it. It returns nil if it cannot.
// The call's context has no say, since its end is one reason for a repeat.
func (j *Job) fingerprint(state *pack.State) *format.Sum {
	if state == nil {
		return nil
	}
	feed, err := state.Feed(j.life, format.Header{}, format.Labels{})
	if err != nil || feed.Sum(j.life, j.buffers) != nil {
		return nil
	}
	return new(feed.Fingerprint())
}
