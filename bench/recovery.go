package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
)

// nodeRate is the bytes a second of each node's link. It is low enough for two cores to
// fill four such links through TLS.
func (b *bench) nodeRate() int64 { return max(int64(b.linkRate)/5, 20) }

// storeRate is the bytes a second of the store's link, which all nodes share.
func (b *bench) storeRate() int64 { return b.nodeRate() / 20 }

// unlimited is a rate that only the CPU bounds, for setting a scene.
const unlimited = 10e9

// scaled keeps a duration in proportion to the size of the state.
func (b *bench) scaled(d time.Duration) time.Duration {
	return time.Duration(float64(d) * float64(b.size) / fullSize)
}

// protected is a job with both options on. It does not compress, so that a byte of state is
// a byte on a link.
func (b *bench) protected() setup {
	return setup{Size: int(b.size) / 2, FastResume: true, Copies: 1, Compression: checkpoint.CompressOff}
}

// recovery kills jobs of four processes, and measures what that costs them.
func (b *bench) recovery(ctx context.Context) error {
	for _, row := range []turn{b.crashes, b.lostNode, b.coldStart, b.noFailure, b.failureSeries} {
		if err := row(ctx); err != nil {
			return err
		}
	}
	b.atMost("MiB beyond the state, with peers", b.highest(memoryWithPeers), 256)
	return nil
}

const memoryWithPeers = "memory beyond the state: with peers"

func (b *bench) recordMemory(all outcomes) {
	b.record(memoryWithPeers, "MiB", all.most(outcome.beyond))
}

// allowance is the time in which a job must be training again, given the least that its
// bytes need.
func allowance(least float64) float64 { return 1.25*least + 2 }

func megabytes(rate int64) string { return fmt.Sprintf("%g MB/s", float64(rate)/1e6) }

// crashes compares resuming from a save that is still on its way to the store with a plain
// restore of a checkpoint from the spool.
func (b *bench) crashes(ctx context.Context) error {
	const plain = "crash: a restore from the spool"
	if err := b.spoolRestore(ctx, plain); err != nil {
		return err
	}
	for _, rate := range []int64{b.storeRate(), 10 * b.storeRate()} {
		for copies, peers := range []string{"no peers", "peers"} {
			name, with := fmt.Sprintf("crash: store at %s, %s", megabytes(rate), peers), b.protected()
			with.Copies = copies
			if err := b.crash(ctx, name, with, rate); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			b.atMost(name+" / (1.25 spool restores + 2 s)", b.median(name)/allowance(b.median(plain)), 1)
		}
	}
	return nil
}

// withJob calls do with a fresh job on a site of its own.
func (b *bench) withJob(ctx context.Context, with setup, storeRate int64, do func(*site) error) (err error) {
	s, err := b.newSite(ctx, with, storeRate)
	if err != nil {
		return err
	}
	defer closing(&err, s)
	if _, err := s.launch(ctx); err != nil {
		return err
	}
	return do(s)
}

// relaunch crashes the job, which must then resume from the given step.
func (s *site) relaunch(ctx context.Context, step int64, lost ...int) (outcomes, error) {
	if err := s.crash(lost...); err != nil {
		return outcomes{}, err
	}
	all, err := s.launch(ctx)
	if err == nil && all[0].Step != step {
		err = s.explain(fmt.Errorf("resumed from step %d, not %d", all[0].Step, step))
	}
	return all, err
}

// spoolRestore times Restore alone, with both options off.
func (b *bench) spoolRestore(ctx context.Context, name string) error {
	with := b.protected()
	with.FastResume, with.Copies = false, 0
	return b.withJob(ctx, with, unlimited, func(s *site) error {
		if _, err := s.do(order{Do: doSave, Step: 1}, order{Do: doCommit}); err != nil {
			return err
		}
		return b.interleave(ctx, 0, func(ctx context.Context) error {
			all, err := s.relaunch(ctx, 1)
			b.record(name, "s", all.most(func(a outcome) float64 { return a.Restore }))
			if err == nil && slices.ContainsFunc(all[:], func(a outcome) bool { return a.SpoolBytes < int64(a.State) }) {
				err = errors.New("a restore from the spool went to the store")
			}
			return err
		})
	})
}

// crash kills the job as soon as a save has returned on every rank. From the second round on,
// the save that it had resumed from is not committed either.
func (b *bench) crash(ctx context.Context, name string, with setup, storeRate int64) error {
	return b.withJob(ctx, with, storeRate, func(s *site) error {
		var step int64
		return b.interleave(ctx, 0, func(ctx context.Context) error {
			step++
			if _, err := s.do(order{Do: doSave, Step: step}); err != nil {
				return err
			}
			all, err := s.relaunch(ctx, step)
			b.record(name, "s", all.seconds())
			return err
		})
	})
}

// lostNode trains with a local save at twice the time that a node's share takes to cross
// its link. It loses another node each round, at another point of the interval.
func (b *bench) lostNode(ctx context.Context) error {
	const lost, again = "node lost: work lost", "node lost: training again"
	with := b.protected()
	move := float64(with.Size) / hosts / float64(b.nodeRate())
	interval := max(2*move, 0.1)
	err := b.withJob(ctx, with, b.storeRate(), func(s *site) error {
		t := training{site: s, stepTime: interval / 20, plan: plan{local: func(*training) float64 { return interval }}}
		var round int
		return b.interleave(ctx, 0, func(ctx context.Context) error {
			// The third interval is the first in which an unprotected job would miss the target.
			end := t.step + 40 + int64(20*(float64(round)+0.5)/float64(b.rounds))
			for t.step < end {
				if err := t.takeStep(); err != nil {
					return s.explain(err)
				}
			}
			before, err := s.do(order{Do: doReport})
			if err := errors.Join(err, s.crash(round%hosts)); err != nil {
				return err
			}
			all, err := s.launch(ctx)
			b.recordMemory(before)
			b.recordMemory(all)
			b.record(lost, "local intervals", float64(t.step-all[0].Step)/20)
			b.record(again, "s", all.seconds())
			b.record("node lost: read from peers", "of a node's share", all.sum(func(a outcome) float64 { return float64(a.PeerBytes) })*hosts/float64(with.Size))
			t.resumeAt(all[0].Step)
			round++
			return err
		})
	})
	b.record("node lost: its share at the link's rate", "s", move)
	b.atMost("node lost: local intervals lost, at worst", b.highest(lost), 2)
	b.atMost("node lost: training again / (1.25 moves of its share + 2 s)", b.median(again)/allowance(move), 1)
	return err
}

// coldStart replaces every node of a job whose state is the same on all, and counts at the
// store what the restore takes from it.
func (b *bench) coldStart(ctx context.Context) error {
	const name = "all nodes lost: left the store"
	with := b.protected()
	with.Size, with.Replicated = int(b.size)/16, true
	err := b.withJob(ctx, with, unlimited, func(s *site) error {
		if _, err := s.do(order{Do: doSave, Step: 1}, order{Do: doCommit}); err != nil {
			return err
		}
		for _, rate := range []int64{b.storeRate(), 10 * b.storeRate()} {
			if err := s.setStoreRate(ctx, rate); err != nil {
				return err
			}
			all, err := s.relaunch(ctx, 1, 0, 1, 2, 3)
			served, servedErr := s.served()
			if err := errors.Join(err, servedErr); err != nil {
				return err
			}
			b.recordMemory(all)
			b.record(name, "of the state", float64(served)/float64(all[0].State))
			b.record("all nodes lost: training again, store at "+megabytes(rate), "s", all.seconds())
		}
		return nil
	})
	b.atMost("all nodes lost: left the store / the replicated state", b.highest(name), 1.1)
	return err
}

// noFailure has a job with peers and one without take turns to make a local-only save.
func (b *bench) noFailure(ctx context.Context) error {
	with, without := b.protected(), b.protected()
	without.Copies = 0
	often := *b
	often.rounds *= 3 // Four processes on few cores make stalls noisy.
	return b.withJob(ctx, with, b.storeRate(), func(paired *site) error {
		return b.withJob(ctx, without, b.storeRate(), func(alone *site) error {
			for _, mode := range []string{"ModeSync", "ModeCopy"} {
				if err := often.interleave(ctx, 2, b.localSave(paired, mode, "peers"), b.localSave(alone, mode, "no peers")); err != nil {
					return err
				}
				b.atMost(mode+" stall, with peers / without", b.median("stall: "+mode+", peers")/b.median("stall: "+mode+", no peers"), 1.1)
			}
			return nil
		})
	})
}

// localSave ends only when the save's background work has, so that no turn pays for another's.
func (b *bench) localSave(s *site, mode, peers string) turn {
	return func(context.Context) error {
		before, err := s.do(order{Do: doReport})
		if err != nil {
			return err
		}
		saved, err := s.do(order{Do: doSave, Step: before[0].Step + 1, LocalOnly: true, Copy: mode == "ModeCopy"})
		if err != nil {
			return err
		}
		settled, err := s.do(order{Do: doSettle})
		b.record("stall: "+mode+", "+peers, "s", saved.seconds())
		if mode == "ModeSync" { // ModeCopy is meant to hold a second copy of the state.
			cpu := func(a outcome) float64 { return a.CPU }
			b.record("CPU of a save on all hosts: "+peers, "s/GiB", (settled.sum(cpu)-before.sum(cpu))*(1<<30)/float64(s.Size))
			if s.Copies > 0 {
				b.record("protected after a save", "s", settled.seconds())
				b.recordMemory(settled)
			}
		}
		return err
	}
}
