package checkpoint_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
)

// These tests are about what a restore and Verify do with a damaged checkpoint.

func TestAllRanksFallBackTogether(t *testing.T) {
	const victim = "1-2/rank-1.shard"
	for name, damage := range map[string]func(s *site){
		"a chunk":      func(s *site) { s.flip(victim, 300) },
		"the index":    func(s *site) { s.flip(victim, -300) },
		"the footer":   func(s *site) { s.flip(victim, -26) },
		"the manifest": func(s *site) { s.flip("1-2/manifest", 40) },
		"cut short":    func(s *site) { name, data := s.object(victim); s.store.Put(name, data[:len(data)-1]) },
		"missing":      func(s *site) { s.ok(s.store.Remove(s.ctx, s.objects(victim)...)) },
		"another's": func(s *site) {
			name, _ := s.object(victim)
			_, data := s.object("1-2/rank-2.shard")
			s.store.Put(name, data)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Transfer.FullUploads = true
				s.history(3, 1, 2)
				s.loseDisks()
				damage(s)
				verdicts, err := s.run(func(o *checkpoint.RunOptions) { o.ReadOnly = true }).Verify(s.ctx)
				s.is(err, checkpoint.ErrCorrupt, "step 2")
				if verdicts[0].Problems != nil || len(verdicts[1].Problems) != 1 || !strings.Contains(verdicts[1].Problems[0], "1-2/") {
					s.Errorf("the verdicts are %+v", verdicts)
				}

				var log bytes.Buffer
				s.config.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))
				s.config.Keep.Last = 2
				m := s.launch(3)
				from, errs := m.tryRestore()
				s.ok(errs...)
				for _, r := range from {
					if r.Step != 1 || len(r.Skipped) != 1 || !strings.Contains(r.Skipped[0].Damage, "1-2/") {
						s.Errorf("restored %+v", r)
					}
				}
				if n := strings.Count(log.String(), "falling back"); n != 3 {
					s.Errorf("logged %q", log.String())
				}
				m.commit(3)
				s.wantSteps(1, 3) // the damaged one took no place in the last two
			})
		})
	}
}

func TestWhenAllAreDamagedItIsNeverAFreshRun(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		s.loseDisks()
		s.flip("1-1/rank-0.shard", 0) // which step 2 borrows
		for range 2 {
			_, errs := s.launch(2).tryRestore()
			s.all(errs, checkpoint.ErrCorrupt, "rank-0.shard")
		}
		s.flip("1-1/rank-0.shard", 0)
		s.verify() // mended, so the marks go
		s.launch(2).restore(2)
	})
}

func TestABadSpoolIsACacheMiss(t *testing.T) {
	for name, at := range map[string]int{"chunk": 300, "index": -300, "footer": -1} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(2, 1, 2)
				s.flipSpool(1, "1-2", at)
				m := s.launch(2).restore(2)
				if good, bad := m.jobs[0].Stats().DownloadedBytes, m.jobs[1].Stats().DownloadedBytes; good != 0 || bad == 0 {
					s.Errorf("the ranks downloaded %d and %d bytes", good, bad)
				}
			})
		})
	}
}

func TestDamageCountsEvenIfTheLoaderSwallowsIt(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		s.loseDisks()
		s.flip("1-2/rank-0.shard", 0)
		job := s.launch(1).jobs[0]
		from, _, err := job.RestoreFunc(s.ctx, func(ctx context.Context, snapshot *checkpoint.Snapshot) error {
			_, state := model(job, 0)
			_ = snapshot.Load(ctx, state)
			return nil
		})
		if err != nil || from.Step != 1 {
			s.Errorf("restored step %d: %v", from.Step, err)
		}
	})
}
