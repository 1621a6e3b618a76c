package pack

import (
	"context"
	"fmt"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// Replicas that differ are stored as a mix of the ranks' copies. Unless
// CheckReplicas compares them in full, each rank hashes a little of each of its
// copies, and the commit reports the tensors whose hashes differ.
const (
	// A piece of up to wholeSample bytes is hashed whole. That covers the
	// statistics of a batch norm with 2,048 channels.
	wholeSample = 8 << 10
	// Of a larger one, so many windows are hashed. They are few, because each
	// is a transfer if the piece is on a device.
	sampleWindows, sampleWindow = 4, 1 << 10
	// A rank with more replicated pieces than this samples only about this many,
	// which fit in the bytes that a commit reads with the footer anyway.
	sampleBudget = 1024
)

// unsampled is a replicated piece that is still to be sampled.
type unsampled struct {
	name     string
	key      format.Sum
	data     shard.Data
	turn, of int // this rank's turn among the replicas
}

// takeSamples reads the caller's replicated pieces, unless it has already, and
// adds their samples to the witnesses.
func (s *State) takeSamples(ctx context.Context) error {
	total := len(s.unsampled)
	// Over the budget, the replicas share the sampling as they do the writing.
	// Every piece is still sampled by the first two in turn, and so by a writer.
	pieces := slices.DeleteFunc(slices.Clone(s.unsampled), func(p unsampled) bool { return p.turn >= max(2, p.of*sampleBudget/total) })

	const batch = 64 // pieces that share a buffer and a goroutine
	samples := make([]format.Sample, len(pieces))
	err := inParallel(ctx, (len(pieces)+batch-1)/batch, func(n int) error {
		buf := make([]byte, wholeSample)
		for i := n * batch; i < min((n+1)*batch, len(pieces)); i++ {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			p := &pieces[i]
			data, err := readSample(p.data, buf)
			if err != nil {
				return fmt.Errorf("save %q: %w", p.name, err)
			}
			samples[i] = format.NewSample(p.name, p.key, data)
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.witnesses = append(s.witnesses, format.SampleWitnesses(samples)...)
	s.unsampled = nil
	return nil
}

// readSample returns the bytes that stand for a piece, in buf or in the piece's
// own memory. The windows of a large piece are evenly spaced, and take in its
// first and last bytes.
func readSample(data shard.Data, buf []byte) ([]byte, error) {
	size := data.Size()
	if size <= wholeSample {
		if mem, ok := data.Bytes(); ok {
			return mem, nil
		}
		return buf[:size], copyOut(data, buf[:size], 0)
	}
	for i := range sampleWindows {
		// An aligned offset splits no element that is a byte or more wide.
		at := (size - sampleWindow) / (sampleWindows - 1) * i &^ 15
		if i == sampleWindows-1 {
			at = size - sampleWindow
		}
		if err := copyOut(data, buf[i*sampleWindow:][:sampleWindow], at); err != nil {
			return nil, err
		}
	}
	return buf[:sampleWindows*sampleWindow], nil
}
