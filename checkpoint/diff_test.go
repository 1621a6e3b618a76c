package checkpoint_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
	"github.com/cairnckpt/cairn/shard/warm"
)

// These tests are about looking inside checkpoints, and the side files that they carry.

// commitStates runs a job that commits one state.
func (s *site) commitStates(world int, state func(rank int) shard.State) *checkpoint.Snapshot {
	s.Helper()
	m := s.launch(world)
	s.ok(m.each(func(job *checkpoint.Job) error {
		job.StartOver()
		return second(job.Save(s.ctx, 1, state(job.Rank())))
	})...)
	m.close()
	return s.open(checkpoint.Latest())
}

// diff returns the name and the change of each value.
func (s *site) diff(from, to *checkpoint.Snapshot) (changes []string) {
	s.Helper()
	all, err := checkpoint.Diff(s.ctx, from, to, func(name string) bool { return name != "ignored" })
	s.ok(err)
	for _, d := range all {
		changes = append(changes, fmt.Sprint(d.Entry().Name, " ", d.Change))
	}
	return changes
}

func TestDiffSaysHowEachValueHasChanged(t *testing.T) {
	onSite(t, func(s *site) {
		read := false
		observed := s.run(func(o *checkpoint.RunOptions) { o.OnProgress = func(int64, int64) { read = true } })
		open := func(world int, state func(int) shard.State) *checkpoint.Snapshot {
			s.commitStates(world, state)
			snapshot, err := observed.Open(s.ctx, checkpoint.Latest())
			s.ok(err)
			s.Cleanup(func() { s.ok(snapshot.Close()) })
			return snapshot
		}
		from := open(2, func(rank int) shard.State {
			return shard.State{
				"frozen": shard.Slice(make([]float32, 1000)), "trained": shard.Slice(make([]float32, 1000)),
				"grown": shard.Slice([]int8{1}), "cast": shard.Slice([]int8{1}), "old": shard.Slice([]int8{1}),
				"config": shard.JSON(new("a")), "cursor": shard.JSON(new(1)), "seed": shard.PerRank(shard.Scalar(&rank)),
			}
		})
		to := open(3, func(rank int) shard.State {
			return shard.State{
				"frozen": shard.Slice(make([]float32, 1000)), "trained": shard.Slice(append(make([]float32, 999), 1)),
				"grown": shard.Slice([]int8{1, 2}), "cast": shard.Slice([]uint8{1}), "new": shard.Slice([]int8{1}), "ignored": shard.Slice([]int8{1}),
				"config": shard.JSON(new("a")), "cursor": shard.JSON(new(2)), "seed": shard.PerRank(shard.Scalar(new(rank * 2))),
			}
		})
		want := []string{
			"cast retyped", "config same", "cursor changed", "frozen same", "grown reshaped", "new added", "old removed",
			"seed same", "seed changed", "seed added", "trained changed",
		}
		if got := s.diff(from, to); !slices.Equal(got, want) || read {
			s.Errorf("got %q, want %q; read values: %v", got, want, read)
		}
	})
}

func TestDiffReadsWhatWasCutDifferently(t *testing.T) {
	onSite(t, func(s *site) {
		rows := func(world int, last float32) func(int) shard.State {
			return func(rank int) shard.State {
				same, other := make([]float32, 6*50), make([]float32, 6*50)
				for i := range same {
					same[i], other[i] = float32(i), float32(i)
				}
				other[len(other)-1] = last
				first, n := rank*6/world, 6/world
				return shard.State{
					"other": shard.Rows(shard.Mem(other[first*50:][:n*50]), first, 6, 50),
					"same":  shard.Rows(shard.Mem(same[first*50:][:n*50]), first, 6, 50),
				}
			}
		}
		elsewhere := newSite(s.T)
		got := s.diff(s.commitStates(2, rows(2, 1)), elsewhere.commitStates(3, rows(3, 2)))
		if !slices.Equal(got, []string{"other changed", "same same"}) {
			s.Errorf("got %q", got)
		}
	})
}

func TestAFineTunePassesSideFilesOn(t *testing.T) {
	onSite(t, func(base *site) {
		tokenizer := make([]byte, 100*testChunk)
		for i := range tokenizer {
			tokenizer[i] = byte(i * i >> 5)
		}
		files := safetensors.SideFiles{"config.json": []byte("{}"), "tokenizer.json": tokenizer}
		base.ok(second(base.run().Import(base.ctx, shard.Merge(someWeights(), files.State()), checkpoint.ImportOptions{})))

		// A trainer that knows nothing of them restores, even strictly, and warm-starts with nothing unused.
		base.config.StrictRestore = true
		m := base.launch(1)
		base.ok(third(m.jobs[0].Restore(base.ctx, someWeights())))
		m.close()
		published := base.open(checkpoint.Latest())
		report, err := warm.Start(base.ctx, published, someWeights(), warm.Options{})
		if base.ok(err); len(report.Unused) > 0 {
			base.Errorf("unused: %q", report.Unused)
		}

		side, err := safetensors.LoadSideFiles(base.ctx, published)
		base.ok(err)
		tuned := newSite(base.T)
		state := func(int) shard.State { return shard.Merge(someWeights(), side.State()) }
		tuned.commitStates(2, state)
		last := tuned.commitStates(2, state)
		kept, err := safetensors.LoadSideFiles(base.ctx, last)
		if base.ok(err); len(kept) != 2 || !slices.Equal(kept["tokenizer.json"], tokenizer) || last.Checkpoint().StoredBytes >= int64(len(tokenizer))/2 {
			base.Errorf("kept %d files, and stored %d bytes", len(kept), last.Checkpoint().StoredBytes)
		}
	})
}
