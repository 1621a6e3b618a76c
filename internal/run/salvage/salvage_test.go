package salvage_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/salvage"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/internal/testkit/testrun"
	"github.com/cairnckpt/cairn/tier"
)

// scene is a run whose first job had two ranks, and has died.
type scene struct {
	*testrun.Run
	client tier.Store // the store as the salvage sees it
}

func test(t *testing.T, body func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		r := testrun.New(t)
		body(&scene{Run: r, client: r.Store})
	})
}

func shardOf(seq int64, rank int) testrun.Shard { return testrun.Shard{Seq: seq, Rank: rank, World: 2} }

func (s *scene) spoolOn(disk vfs.FS) *spool.Spool {
	return spool.Open(disk, "/spool", s.Term.Run, s.Store.String())
}

// node returns the disk of a node on which the job has left some shards.
func (s *scene) node(shards ...testrun.Shard) *memfs.FS {
	s.Helper()
	disk := memfs.New()
	for _, sh := range shards {
		owner := s.spoolOn(disk).Own(s.Catalog(), sh.Rank)
		s.OK(owner.Write(s.Context(), s.Feed(sh), pool.New(vfs.Align, 4*vfs.Align), spool.File{}))
	}
	return disk
}

// corrupt changes the first chunk of the shard on a disk whose file name has the given part.
// The file's footer stays sound, so that only an upload finds the fault.
func (s *scene) corrupt(disk *memfs.FS, part string) {
	s.Helper()
	for _, name := range disk.Files() {
		if strings.Contains(name, part) {
			data, err := disk.ReadFile(name)
			s.OK(err)
			data[0]++
			s.OK(disk.WriteFile(name, data))
			return
		}
	}
	s.Fatalf("there is no file like %s", part)
}

// run salvages in the current term, with one rank on each disk. It returns rank 0's report
// and every rank's error.
func (s *scene) run(command bool, disks ...vfs.FS) (salvage.Report, []error) {
	s.Helper()
	cat := s.Catalog()
	ranks := make([]salvage.Salvager, len(disks))
	holdings := make([][]salvage.Holding, len(disks))
	for rank, disk := range disks {
		ranks[rank] = salvage.Salvager{
			Group:   group.Group{Store: s.client, Term: cat.Term(), Rank: rank, World: len(disks)},
			Catalog: cat, Spool: s.spoolOn(disk), Uploader: testrun.NewUploader(s.client),
			Logger: slog.New(slog.DiscardHandler), Command: command,
		}
		var err error
		holdings[rank], err = salvage.Holdings(ranks[rank].Spool, cat)
		s.OK(err)
	}
	first, err := ranks[0].Plan(s.Context(), holdings)
	s.OK(err)

	reports, errs := make([]salvage.Report, len(ranks)), make([]error, len(ranks))
	var wg sync.WaitGroup
	for rank := range ranks {
		wg.Go(func() { reports[rank], errs[rank] = ranks[rank].Run(s.Context(), first) })
	}
	wg.Wait()
	for rank := range ranks {
		if diff := cmp.Diff(reports[0], reports[rank]); errs[rank] == nil && diff != "" {
			s.Errorf("rank %d has another report than rank 0: %s", rank, diff)
		}
	}
	return reports[0], errs
}

// join begins the next launch, and salvages with one rank on each disk.
func (s *scene) join(disks ...vfs.FS) salvage.Report {
	s.Helper()
	s.Begin()
	report, errs := s.run(false, disks...)
	s.OK(errors.Join(errs...))
	return report
}

// wantLosses checks that the report has one loss for each of the parts, in order.
func (s *scene) wantLosses(report salvage.Report, parts ...string) {
	s.Helper()
	losses := report.Losses()
	ok := len(losses) == len(parts)
	for i := 0; ok && i < len(parts); i++ {
		ok = strings.Contains(losses[i], parts[i])
	}
	if !ok {
		s.Errorf("the losses are %q, want ones with %q", losses, parts)
	}
}

func TestOnlyTheNewestWholeSaveCommits(t *testing.T) {
	test(t, func(s *scene) {
		a := s.node(shardOf(1, 0), shardOf(2, 0), shardOf(3, 0))
		b := s.node(shardOf(1, 1), shardOf(2, 1))
		report := s.join(b, a) // the ranks have changed nodes
		s.WantRows("1-2")
		s.wantLosses(report, "1-3 lacks rank 1")
		if got := fmt.Sprint(report.Shards, report.Committed); got != "2 [1-2]" {
			s.Errorf("the shards and the commits are %s", got)
		}
	})
}

func TestSavesThatMustBeKeptCommitFirst(t *testing.T) {
	test(t, func(s *scene) {
		disk := s.node(testrun.Shard{Seq: 1, MustCommit: true}, testrun.Shard{Seq: 2}, testrun.Shard{Seq: 3})
		s.wantLosses(s.join(disk))
		s.WantRows("1-1 1-3")
	})
}

func TestASmallerJobFinishesASaveThatIsPartlyStored(t *testing.T) {
	test(t, func(s *scene) {
		s.Upload(shardOf(1, 0))
		s.wantLosses(s.join(s.node(shardOf(1, 1))))
		s.WantRows("1-1")
	})
}

func TestABadFileIsReplacedByAnotherHolders(t *testing.T) {
	test(t, func(s *scene) {
		a, b := s.node(shardOf(1, 0), shardOf(1, 1)), s.node(shardOf(1, 0))
		s.corrupt(a, "1-1.rank-0")
		s.wantLosses(s.join(a, b))
		s.WantRows("1-1")
	})
}

func TestABadSaveGivesWayToTheOneBefore(t *testing.T) {
	test(t, func(s *scene) {
		a, b := s.node(shardOf(1, 0), shardOf(2, 0)), s.node(shardOf(1, 1), shardOf(2, 1))
		s.corrupt(b, "1-2.rank-1")
		s.wantLosses(s.join(a, b), "1-2 lacks rank 1")
		s.WantRows("1-1")
	})
}

func TestShardsOfOneCallCommitUnderTheHighestOfTheirIDs(t *testing.T) {
	test(t, func(s *scene) {
		a := s.node(testrun.Shard{Seq: 1, Rank: 0, World: 2, Step: 9})
		b := s.node(testrun.Shard{Seq: 2, Rank: 1, World: 2, Step: 9})
		s.wantLosses(s.join(a, b))
		s.WantRows("1-2")
	})
}

func TestAFailureOfTheStoreCostsNoSave(t *testing.T) {
	test(t, func(s *scene) {
		a, b := s.node(shardOf(1, 0), shardOf(2, 0)), s.node(shardOf(1, 1), shardOf(2, 1))
		denied := s.Save(2).Shard(1)
		s.client = memstore.Intercept(s.Store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
			if op.Kind == memstore.OpCreate && op.Name == denied {
				return tier.ErrDenied
			}
			return do(ctx)
		})
		s.Begin()
		_, errs := s.run(false, a, b)
		for rank, err := range errs {
			if !errors.Is(err, tier.ErrDenied) {
				s.Errorf("rank %d got %v, want ErrDenied", rank, err)
			}
		}
		s.WantRows("")

		s.client = s.Store
		s.wantLosses(s.join(a, b))
		s.WantRows("1-2")
	})
}

func TestAnUnreadableFileIsAnError(t *testing.T) {
	test(t, func(s *scene) {
		failing := memfs.Intercept(s.node(shardOf(1, 0)), func(op memfs.Op) error {
			if op.Kind == memfs.OpRead {
				return errors.New("input/output error")
			}
			return nil
		})
		s.Begin()
		if _, err := salvage.Holdings(s.spoolOn(failing), s.Catalog()); !errors.Is(err, spool.ErrUnreadable) {
			s.Errorf("got %v, want ErrUnreadable", err)
		}
	})
}

func TestSpoolsThatNoRankHasAreReported(t *testing.T) {
	test(t, func(s *scene) {
		s.wantLosses(s.join(s.node()), "the last job did not close")
	})
}

func TestCommandsOnSeveralNodesFinishASaveBetweenThem(t *testing.T) {
	test(t, func(s *scene) {
		a, b := s.node(shardOf(1, 0)), s.node(shardOf(1, 1))
		report, errs := s.run(true, a)
		s.OK(errs[0])
		s.wantLosses(report, "1-1 lacks rank 1")
		s.WantRows("")

		report, errs = s.run(true, b)
		s.OK(errs[0])
		s.wantLosses(report)
		if want := []format.ID{s.Save(1).ID}; !cmp.Equal(report.Committed, want) {
			s.Errorf("it committed %v, want %v", report.Committed, want)
		}
	})
}
