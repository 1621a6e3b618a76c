package pack

import (
	"fmt"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
)

func replicated(tensors, size int) shard.State {
	state, mem := make(shard.State, tensors), make([]byte, tensors*size)
	for i := range mem {
		mem[i] = byte(i)
	}
	for i := range tensors {
		state[fmt.Sprintf("model.layers.%d.weight", i)] = shard.Slice(mem[i*size:][:size])
	}
	return state
}

func TestSamplesComeWithTheFooter(t *testing.T) {
	for _, tensors := range []int{1000, 100_000} {
		s, err := New(replicated(tensors, 1), Options{Rank: 7, World: 1024, ChunkSize: format.MaxChunk})
		if err != nil {
			t.Fatal(err)
		}
		feed, err := s.Feed(t.Context(), format.Header{Rank: 7, World: 1024}, format.Labels{})
		if err != nil {
			t.Fatal(err)
		}
		tail, err := feed.Seal(0)
		if err != nil {
			t.Fatal(err)
		}
		reads, samples := 0, 0
		r, err := object.OpenShard("shard", feed.Location, 7, int64(len(tail)), func(p []byte, off int64) error {
			reads++
			copy(p, tail[off:])
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		info, err := r.Info()
		for range info.Samples() {
			samples++
		}
		if err != nil || reads != 1 || samples < 800 {
			t.Errorf("with %d tensors, %d samples took %d reads: %v", tensors, samples, reads, err)
		}
	}
}

// BenchmarkSamplingStall reports the stall of a save that copies its state, as
// a ratio to the same stall without the reading of samples. That is the mode in
// which they weigh most: a synchronous save also writes, and one that borrows
// samples in the background.
func BenchmarkSamplingStall(b *testing.B) {
	for _, c := range []struct{ world, tensors, size int }{
		{2, 1000, 256 << 10}, {8, 1000, 256 << 10}, {1024, 1000, 256 << 10},
		{2, 100_000, 1 << 10}, {8, 100_000, 1 << 10}, {1024, 100_000, 1 << 10},
	} {
		b.Run(fmt.Sprintf("ranks=%d/tensors=%d/bytes=%d", c.world, c.tensors, c.size), func(b *testing.B) {
			state := replicated(c.tensors, c.size)
			var arena Arena
			stall := func(sample bool) time.Duration {
				start := time.Now()
				s, err := New(state, Options{World: c.world, ChunkSize: format.MaxChunk})
				if err != nil {
					b.Fatal(err)
				}
				if !sample {
					s.unsampled = nil
				}
				if err := s.Capture(b.Context(), &arena); err != nil {
					b.Fatal(err)
				}
				return time.Since(start)
			}
			stall(false) // allocates the arena
			var with, without time.Duration
			for b.Loop() {
				with, without = with+stall(true), without+stall(false)
			}
			b.ReportMetric(float64(with)/float64(without), "ratio")
			b.ReportMetric(float64((with-without).Microseconds())/float64(b.N), "extra-µs")
		})
	}
}
