package checkpoint_test

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
)

// These tests count what a job asks of the store, in cases in which it could ask for much more than
// it needs.

// shardReads returns how many reads of shards do makes.
func (s *site) shardReads(do func()) (requests int) {
	s.watch(func(op memstore.Op) {
		if op.Kind == memstore.OpRead && strings.HasSuffix(op.Name, ".shard") {
			requests++
		}
	})
	defer s.heal()
	do()
	return requests
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestSmallObjectsAreReadTogether(t *testing.T) {
	onSite(t, func(s *site) {
		texts := make([]string, 300)
		state := shard.State{}
		for i := range texts {
			texts[i] = strings.Repeat(fmt.Sprint(i), i) // Some have several chunks.
			state[fmt.Sprint("text", i)] = shard.JSON(&texts[i])
		}
		texts[150] = strings.Repeat("large", 1<<18) // It is streamed, between the others.
		saved := slices.Clone(texts)
		s.ok(second(s.run().Import(s.ctx, state, checkpoint.ImportOptions{})))
		clear(texts)
		requests := s.shardReads(func() { s.ok(s.open(checkpoint.Latest()).Load(s.ctx, state)) })
		if !slices.Equal(texts, saved) {
			s.Error("other texts were loaded than were saved")
		}
		if requests > 5 {
			s.Errorf("%d values took %d reads", len(texts), requests)
		}
	})
}

func TestRanksOfOneNodeShareTheRowsThatTheyRestoreAsColumns(t *testing.T) {
	onSite(t, func(s *site) {
		const world, rows, columns = 8, 8192, 64
		whole := noise(rows * columns)
		s.config.Spool = ""
		m := s.launch(world)
		s.ok(m.saveStates(func(rank int) shard.State {
			return shard.State{"w": shard.Rows(shard.Mem(whole[rank*len(whole)/world:][:len(whole)/world]), rank*rows/world, rows, columns)}
		})...)
		m.close()

		s.config.Spool = testSpool
		for rank := range s.disks {
			s.disks[rank] = s.disks[0]
		}
		from := make([]checkpoint.Restored, world)
		s.ok(s.launch(world).each(func(job *checkpoint.Job) (err error) {
			const width = columns / world
			got, first := make([]byte, rows*width), job.Rank()*width
			piece := shard.Piece{Data: shard.Mem(got), Offset: []int{0, first}, Shape: []int{rows, width}}
			from[job.Rank()], _, err = job.Restore(s.ctx, shard.State{"w": shard.Tensor([]int{rows, columns}, piece)})
			for row := range rows {
				if err == nil && !slices.Equal(got[row*width:][:width], whole[row*columns+first:][:width]) {
					err = fmt.Errorf("rank %d has other bytes in row %d than were saved", job.Rank(), row)
				}
			}
			return err
		})...)
		var downloaded int64
		for _, r := range from {
			downloaded += r.StoreBytes
		}
		if downloaded != int64(len(whole)) {
			s.Errorf("the node downloaded %d bytes of a tensor of %d", downloaded, len(whole))
		}
	})
}

func TestALongRunListsFewEntriesAndLeavesNoGarbage(t *testing.T) {
	onSite(t, func(s *site) {
		const saves = 200
		s.config.Keep = retention.Policy{Last: 1, EverySteps: 2}
		s.config.Transfer.FullUploads = true
		m, entries := s.launch(2), 0
		s.watch(func(op memstore.Op) {
			if op.Kind == memstore.OpList && path.Dir(op.Name) == "saves" {
				entries += len(s.objects("/manifest"))
			}
		})
		for step := int64(1); step <= saves; step++ {
			if step%10 == 9 {
				s.ok(second(s.saveOn(m.jobs[0], step, checkpoint.SaveOptions{})))
				s.is(second(m.jobs[1].Save(s.ctx, step, shard.State{"w": {}})), shard.ErrInvalid)
				continue
			}
			m.commit(step)
			settle()
			if shards, want := len(s.objects(".shard")), 2*len(s.list()); shards != want {
				s.Fatalf("after step %d the store has %d shards, want %d", step, shards, want)
			}
		}
		if entries > 10*saves {
			s.Errorf("%d saves listed %d entries", saves, entries)
		}

		name, data := s.object(fmt.Sprintf("/1-%d/rank-0", saves))
		late := strings.Replace(name, fmt.Sprintf("/1-%d/", saves), "/1-9/", 1)
		s.store.Put(late, data)
		m.close()
		if _, found := s.store.Get(late); found {
			s.Error("an upload that landed late has outlasted the job")
		}
	})
}

func TestALongJobsMessagesDoNotPileUp(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Schedule = checkpoint.Schedule{Every: time.Minute}
		s.config.Keep = retention.Policy{Last: 1}
		m := s.launch(3)
		// Steps keep changing in length, and one rank is so far behind that the others post notes.
		saves, _ := m.train(2000, func(rank int, step int64) time.Duration {
			return time.Duration(1+step/100%2)*time.Second + 10*time.Second*time.Duration(int64(rank)/2/step)
		})
		for range 10 {
			m.restore(saves[len(saves)-1])
		}
		settle()
		for series, most := range map[string]int{"/pace-": 4, "/restore-": 4, "/notes-": 32} {
			if names := s.objects(series); len(names) == 0 || len(names) > most {
				s.Errorf("after %d saves there are %d messages with %q, want 1 to %d", len(saves), len(names), series, most)
			}
		}
		m.close()
	})
}
