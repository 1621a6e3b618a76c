package checkpoint_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/dir"
)

// The runs under testdata were written by releases, and every later version must
// restore them. Never change them, or what keptState says that they hold.

var record = flag.Bool("record", false, "write this version's runs under testdata, where there are none yet")

const keptRows, keptCols = 6, 512

// keptState is a rank's state at a step, or with blank, buffers to load it into.
// Dump shows what the buffers hold.
func keptState(rank, world int, step int64, blank bool) (state shard.State, dump func() string) {
	first, end := rank*keptRows/world, (rank+1)*keptRows/world
	frozen, trained := make([]float32, (end-first)*keptCols), make([]uint16, (end-first)*keptCols)
	sparse, tiny := make([]float64, len(frozen)), make([]byte, 600)
	zeros, counts := make([]float64, 300), make([]int64, 300)
	cursor, log := map[string]int64{}, []byte{}
	if !blank {
		for i := range frozen {
			n := uint32(first*keptCols+i) * 2654435761
			frozen[i], trained[i] = math.Float32frombits(n>>5<<31+0x3c000000+n>>7), uint16(0x3c00+(n*uint32(step))>>23)
			if (first*keptCols+i)%50 == 0 {
				sparse[i] = float64(frozen[i])
			}
		}
		for i := range tiny {
			tiny[i] = byte(0x30 + i*i%11)
		}
		counts[step], cursor["step"], log = step, step, bytes.Repeat([]byte{byte(step)}, 100)
	} else {
		zeros[0] = 1
	}
	return shard.State{
			"frozen":   shard.Rows(shard.Mem(frozen), first, keptRows, keptCols).WithAttr("trainable", "false"),
			"trained":  shard.Rows(shard.Mem(trained).As(shard.BF16), first, keptRows, keptCols),
			"sparse":   shard.Rows(shard.Mem(sparse), first, keptRows, keptCols),
			"tiny/fp8": shard.Replicated(shard.Mem(tiny[:300]).As(shard.F8E4M3), 300),
			"tiny/fp6": shard.Replicated(shard.Mem(tiny[300:]).As(shard.F6E2M3), 400),
			"zeros":    shard.Slice(zeros),
			"counts/é": shard.Slice(counts),
			"cursor":   shard.JSON(&cursor),
			"log": shard.Stream(func(w io.Writer) error { return second(w.Write(log)) },
				func(r io.Reader) (err error) { log, err = io.ReadAll(r); return err }),
		}, func() string {
			return fmt.Sprintf("%v %v %v %x %v %v %v %q", frozen, trained, sparse, tiny, zeros, counts, cursor, log)
		}
}

func inDir(s *site, root string, hook memstore.Hook) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) {
		store, err := dir.Open(filepath.Join(root, "store"), dir.Options{})
		if err != nil {
			s.Error(err)
		}
		if c.Store, c.Spool = store, filepath.Join(root, "spool"); hook != nil {
			c.Store = memstore.Intercept(store, hook)
		}
		c.SetSeams(nil, 2048, 8192)
	}
}

func TestReleasedRunsRestore(t *testing.T) {
	if *record {
		recordRuns(t, filepath.Join("testdata", fmt.Sprint("format-", format.Version)))
	}
	runs, _ := filepath.Glob("testdata/format-*/*")
	if len(runs) < 5 {
		t.Fatalf("found only %v", runs)
	}
	for i, run := range slices.Concat(runs, runs) {
		t.Run(run, func(t *testing.T) {
			s, root := newSite(t), t.TempDir()
			s.config.FastResume = i >= len(runs)
			s.ok(os.CopyFS(root, os.DirFS(run)))
			m := s.launch(2, inDir(s, root, nil))
			s.ok(m.each(func(job *checkpoint.Job) error {
				state, got := keptState(job.Rank(), 2, 0, true)
				_, want := keptState(job.Rank(), 2, 2, false)
				from, _, err := job.Restore(s.ctx, state)
				if err == nil && (got() != want() || from.Step != 2 || !math.IsNaN(from.Metrics["loss"]) || len(from.Pins) != 1) {
					t.Errorf("rank %d restored the wrong bytes, or the wrong checkpoint: %+v", job.Rank(), from)
				}
				if from.Pending != (s.config.FastResume && strings.Contains(run, "undrained")) {
					t.Errorf("rank %d restored %+v", job.Rank(), from)
				}
				return err
			})...)
			m.close()

			store, err := dir.Open(filepath.Join(root, "store"), dir.Options{})
			s.ok(err)
			reader, err := checkpoint.OpenRun(s.ctx, store, checkpoint.RunOptions{})
			s.ok(err, second(reader.Verify(s.ctx)))
			snapshot, err := reader.Open(s.ctx, checkpoint.AtStep(1))
			s.ok(err)
			var rank int
			s.ok(snapshot.Load(s.ctx, shard.State{"rank": shard.FromRank(1, shard.JSON(&rank))}), snapshot.Close())
			if rank != 1 || snapshot.Metadata()["model"] != "kept" || snapshot.Entries()[2].Attrs["trainable"] != "false" {
				t.Errorf("step 1 has rank %d, %v and %+v", rank, snapshot.Metadata(), snapshot.Entries())
			}
		})
	}
}

// The first release wrote straight into the run's directory, whichever copy of the
// store it was running.
func TestAFileInTheFirstReleasesPlaceIsNotALaterLaunchs(t *testing.T) {
	onSite(t, func(s *site) {
		s.stranded(1, 1, 2)
		name := s.spooled(0, "1-2")
		data, err := s.disks[0].ReadFile(name)
		run, _, _ := strings.Cut(name, ".")
		s.ok(err, s.disks[0].Remove(name), s.disks[0].WriteFile(run+"/"+filepath.Base(name), data))
		m := s.launch(1).restore(1)
		m.commit(3)
		m.close()
		s.ok(second(s.disks[0].ReadFile(run + "/" + filepath.Base(name))))
	})
}

func recordRuns(t *testing.T, into string) {
	for _, name := range []string{"plain", "compressed", "incremental", "resharded", "undrained", "undrained-by-launch", "undrained-resumed"} {
		s, root := newSite(t), filepath.Join(into, name)
		if _, err := os.Stat(root); err == nil {
			continue
		}
		s.config.Keep = retention.Policy{Last: 2, Best: []retention.Best{{Metric: "loss", N: 1}}}
		s.config.Transfer.FullUploads = name == "plain" || name == "compressed"
		if name != "plain" {
			s.config.Transfer.Compression = checkpoint.CompressOn
		}
		for step := int64(1); step <= 2; step++ {
			world, stranded := 2, strings.HasPrefix(name, "undrained") && step == 2
			if name == "resharded" {
				world = 2 + int(step)
			}
			resumed := stranded && name == "undrained-resumed"
			if resumed {
				s.config.FastResume, s.config.Peers.Copies = true, 1
			}
			place := inDir(s, root, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
				if stranded && isUpload(0, op) {
					return errOutage
				}
				return do(ctx)
			})
			m := s.launch(world, place)
			s.ok(m.each(func(job *checkpoint.Job) error {
				state, _ := keptState(job.Rank(), world, step, false)
				state["rank"] = shard.PerRank(shard.JSON(new(job.Rank())))
				job.StartOver()
				return second(job.SaveWith(s.ctx, step, state, checkpoint.SaveOptions{
					Pin: "kept", Metrics: map[string]float64{"loss": math.NaN()}, Metadata: map[string]string{"model": "kept"},
				}))
			})...)
			if resumed { // One shard is left only as a copy, and the next job crashes before the commit.
				s.ok(m.waitProtected(checkpoint.ID{Generation: 2, Seq: 1})...)
				m.crash()
				lost, _ := filepath.Glob(filepath.Join(root, "spool", "*", "*.rank-1.shard"))
				s.ok(os.Remove(lost[0]))
				m = s.launch(world, place)
			}
			if stranded {
				m.crash()
				continue
			}
			m.close()
			s.ok(os.RemoveAll(filepath.Join(root, "spool")))
		}
		s.ok(os.RemoveAll(filepath.Join(root, "store", "group"))) // messages name the host
		s.ok(os.RemoveAll(filepath.Join(root, "store", "catalog.record", "reserve")))
	}
}

// Such a job leaves no signs of life, so silence says nothing about it.
func TestAJobOfTheFirstReleaseIsNotCalledDead(t *testing.T) {
	onSite(t, func(s *site) {
		root := s.TempDir()
		s.ok(os.CopyFS(root, os.DirFS("testdata/format-1/undrained/store")))
		store, err := dir.Open(root, dir.Options{})
		s.ok(err)
		s.wantLiveness(store, isUnknown, isUnknown, isUnknown)
		run, err := checkpoint.OpenRun(s.ctx, store, checkpoint.RunOptions{})
		s.ok(err)
		s.within(0, func() { s.is(run.Discard(s.ctx, checkpoint.DiscardOptions{}), checkpoint.ErrBusy, "--force") })
	})
}
