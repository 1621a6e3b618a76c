package checkpoint_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about when a second call to Save for a step counts as a repeat of the
// first.

func TestASecondStateOfOneStepIsNoRepeat(t *testing.T) {
	kinds := map[string]func(version *byte) shard.Value{
		"tensor": shard.Scalar[byte],
		"json":   shard.JSON[byte],
		"device": func(version *byte) shard.Value {
			return shard.Replicated(shard.Device(shard.U8, 1, bytes.NewReader([]byte{*version}), byteWriter{version}), 1)
		},
	}
	for kind, value := range kinds {
		for _, mode := range []checkpoint.Mode{checkpoint.ModeSync, checkpoint.ModeCopy, checkpoint.ModeBorrow} {
			for _, failure := range []string{"full disk", "cancelled"} {
				if failure == "cancelled" && mode == checkpoint.ModeBorrow {
					continue // it does not look at the context
				}
				t.Run(fmt.Sprintf("%s/mode %d/%s", kind, mode, failure), func(t *testing.T) {
					onSite(t, func(s *site) { saveTwiceWithOneFailure(s, value, mode, failure) })
				})
			}
		}
	}
}

func saveTwiceWithOneFailure(s *site, value func(*byte) shard.Value, mode checkpoint.Mode, failure string) {
	m := s.launch(2)
	save := func(ctx context.Context, rank int, version byte) (checkpoint.ID, error) {
		state := shard.State{"v": shard.PerRank(value(&version))}
		id, err := m.jobs[rank].SaveWith(ctx, 7, state, checkpoint.SaveOptions{Mode: mode})
		if err == nil {
			err = m.jobs[rank].WaitLocal(ctx)
		}
		return id, err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	want := checkpoint.ErrNoSpace
	if failure == "cancelled" {
		cancel()
		want = context.Canceled
	} else {
		s.disks[1].SetCapacity(1)
	}
	first, err := save(s.ctx, 0, 1)
	s.ok(err)
	s.is(second(save(ctx, 1, 1)), want)

	s.disks[1].SetCapacity(1 << 20)
	s.ok(second(save(s.ctx, 0, 2)), second(save(s.ctx, 1, 2)))
	s.all(m.wait(first), checkpoint.ErrAbandoned)
	m.close()
	s.wantSteps(7)
	for rank := range 2 {
		var got byte
		s.ok(s.open(checkpoint.Latest()).Load(s.ctx, shard.State{"v": shard.FromRank(rank, value(&got))}))
		if got != 2 {
			s.Errorf("rank %d has version %d", rank, got)
		}
	}
}

type byteWriter struct{ to *byte }

func (w byteWriter) WriteAt(p []byte, _ int64) (int, error) {
	*w.to = p[0]
	return 1, nil
}

// counter never marshals to the same bytes twice, as a map may not in gob.
type counter byte

func (c *counter) MarshalBinary() ([]byte, error) {
	*c++
	return bytes.Repeat([]byte{byte(*c)}, int(*c)*testChunk), nil
}

func (*counter) UnmarshalBinary([]byte) error { return nil }

func TestARepeatMayEncodeItsObjectsAnotherWay(t *testing.T) {
	onSite(t, func(s *site) {
		job, c := s.launch(1).jobs[0], new(counter)
		stream := func(w io.Writer) error {
			data, _ := c.MarshalBinary()
			return second(w.Write(data))
		}
		state := shard.State{"a": shard.Binary(c), "b": shard.Stream(stream, nil), "w": shard.Slice([]int8{1})}
		s.disks[0].SetCapacity(1)
		first, err := job.Save(s.ctx, 1, state)
		s.is(err, checkpoint.ErrNoSpace)

		s.disks[0].SetCapacity(1 << 20)
		_, err = job.SaveWith(s.ctx, 1, state, checkpoint.SaveOptions{Mode: checkpoint.ModeCopy})
		s.ok(err, job.Wait(s.ctx, first))
	})
}

func TestASaveThatBroughtBadNewsIsRepeatedOnlyByItsOwnState(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.CommitTimeout = time.Minute
		m, weights := s.launch(1), []int8{1}
		state := shard.State{"w": shard.Slice(weights)}
		s.fail(errOutage, isUpload)
		m.save(1)
		time.Sleep(2 * time.Minute)
		s.is(second(m.jobs[0].Save(s.ctx, 2, state)), checkpoint.ErrStalled)
		s.heal()
		settle()

		weights[0] = 2
		s.ok(second(m.jobs[0].Save(s.ctx, 2, state)))
		m.close()
		clear(weights)
		s.ok(s.open(checkpoint.Latest()).Load(s.ctx, state))
		if !slices.Equal(weights, []int8{2}) {
			s.Errorf("got %v", weights)
		}
	})
}

func TestASaveWithOtherOptionsIsNoRetry(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.CommitTimeout = time.Minute
		m := s.launch(1)
		s.fail(errOutage, isUpload)
		m.save(1)
		time.Sleep(2 * time.Minute)
		s.is(second(s.saveOn(m.jobs[0], 3, checkpoint.SaveOptions{LocalOnly: true})), checkpoint.ErrStalled)
		s.heal()
		settle()
		m.saveWith(3, checkpoint.SaveOptions{Pin: "final"})
		m.close()
		s.wantSteps(1, 3)
	})
}
