package session

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// withEachDestination runs a test with the settings of a job's only rank, first with a spool
// and then without.
func withEachDestination(t *testing.T, test func(*testing.T, Config)) {
	for _, destination := range []string{"spool", "store"} {
		t.Run(destination, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, disk := memstore.New(), memfs.New()
				openSpool := func(run uuid.UUID) *spool.Spool {
					if destination == "store" {
						return nil
					}
					return spool.Open(disk, "/spool", run, store.String())
				}
				const block = 64 << 10
				uploader := upload.New(upload.Config{Store: store, Meter: object.NewMeter(0), BlockSize: block, Memory: 4 * block, CPUs: 1, World: 1})
				test(t, Config{
					Member: join.Member{
						Store: store, World: 1, Spool: openSpool, Uploader: uploader, Logger: slog.New(slog.DiscardHandler),
						Timeout: time.Minute, DrainTimeout: time.Minute,
					},
					Pack: pack.Options{World: 1, ChunkSize: 4096}, Buffers: &Buffers{Blocks: pool.New(block, 4*block)},
					SpoolSaves: 3, CommitTimeout: time.Hour, Fetch: fetch.Config{Store: store}, Warn: func(string) {},
				})
			})
		})
	}
}

func loadNothing(ctx context.Context, cfg fetch.Config, at format.Location, _ *catalog.Row) (*fetch.Fetcher, *object.Damage, error) {
	f, err := fetch.Open(ctx, cfg, at)
	return f, nil, err
}

func start(t *testing.T, cfg Config) *Session {
	joined, err := cfg.Join(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	s := Start(t.Context(), cfg, joined)
	t.Cleanup(s.Halt)
	return s
}

func save(t *testing.T, s *Session, step int64) (format.ID, error) {
	return s.Save(t.Context(), Request{Step: step, State: shard.State{"w": shard.Slice([]int64{step})}})
}

func mustCommit(t *testing.T, s *Session, step int64) format.ID {
	t.Helper()
	id, err := save(t, s, step)
	if err == nil {
		err = s.Wait(t.Context(), id)
	}
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestOneConfigServesASessionForEachGeneration(t *testing.T) {
	withEachDestination(t, func(t *testing.T, cfg Config) {
		first := start(t, cfg)
		saved := mustCommit(t, first, 10)
		if err := first.Close(t.Context()); err != nil {
			t.Fatal(err)
		}

		second := start(t, cfg)
		if _, err := save(t, second, 20); !errors.Is(err, fault.ErrNotRestored) {
			t.Errorf("a save before the restore gave %v", err)
		}
		from, err := second.Restore(t.Context(), loadNothing)
		if err != nil || from.Row.ID != saved {
			t.Fatalf("restored %+v, %v; want %s", from.Row, err, saved)
		}
		if id := mustCommit(t, second, 20); id != (format.ID{Generation: 2, Seq: 1}) {
			t.Errorf("the second session's first save is %s", id)
		}
		if _, err := save(t, first, 30); !errors.Is(err, fault.ErrClosed) {
			t.Errorf("a save on the closed session gave %v", err)
		}
	})
}

func TestAnInvalidCallTakesAnID(t *testing.T) {
	withEachDestination(t, func(t *testing.T, cfg Config) {
		s, invalid := start(t, cfg), errors.New("invalid")
		if id, err := s.Save(t.Context(), Request{Step: 10, Invalid: invalid}); id.Seq != 1 || !errors.Is(err, invalid) {
			t.Errorf("got %s, %v", id, err)
		}
		if id := mustCommit(t, s, 20); id.Seq != 2 {
			t.Errorf("the next save is %s", id)
		}
	})
}

func TestARestoreFallsBackPastDamage(t *testing.T) {
	withEachDestination(t, func(t *testing.T, cfg Config) {
		s := start(t, cfg)
		older, newer := mustCommit(t, s, 10), mustCommit(t, s, 20)
		from, err := s.Restore(t.Context(), func(ctx context.Context, cfg fetch.Config, at format.Location, row *catalog.Row) (*fetch.Fetcher, *object.Damage, error) {
			if at.ID == newer {
				return nil, &object.Damage{Save: newer, Name: at.Shard(0), Cause: fault.ErrCorrupt}, nil
			}
			return loadNothing(ctx, cfg, at, row)
		})
		if err != nil || from.Row.ID != older || len(from.Skipped) != 1 || from.Skipped[0].ID != newer || from.Skipped[0].Damage == "" {
			t.Errorf("got %+v, %v; want %s, with %s marked as damaged", from, err, older, newer)
		}
	})
}
