package checkpoint_test

import (
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

func TestTensorsThatDifferDoNotLoadIntoOneBuffer(t *testing.T) {
	const n = 1000
	for name, layout := range map[string]struct {
		shift   int // of the head within the buffer
		convert bool
	}{"tied": {}, "overlapping": {shift: 333}, "converted": {shift: 1, convert: true}} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				want := make([]float32, n+layout.shift)
				for i := range want {
					want[i] = float32(i + 1)
				}
				got, wide := make([]float32, len(want)), make([]float64, len(want))
				state := shard.State{"embed": shard.Slice(got[:n]), "head": shard.Slice(got[layout.shift:])}
				if layout.convert {
					state = shard.State{"embed": shard.Converted(shard.Slice(wide[:n])), "head": shard.Converted(shard.Slice(wide[layout.shift:]))}
				}
				job, head := s.launch(1).jobs[0], slices.Clone(want[layout.shift:])
				saved := shard.State{"embed": shard.Slice(want[:n]), "head": shard.Slice(head)}

				s.ok(second(job.Save(s.ctx, 1, saved)))
				_, _, err := job.Restore(s.ctx, state)
				s.ok(err)
				if !slices.Equal(got, want) && !slices.EqualFunc(wide, want, func(a float64, b float32) bool { return a == float64(b) }) {
					s.Error("tensors that are equal were not loaded")
				}

				head[n/2]++
				s.ok(second(job.Save(s.ctx, 2, saved)))
				_, _, err = job.Restore(s.ctx, state)
				s.is(err, shard.ErrMismatch, `"embed" and "head"`)
				if status := s.list()[1].Status; status != checkpoint.StatusOK {
					s.Errorf("the checkpoint is %s", status)
				}
			})
		})
	}
}
