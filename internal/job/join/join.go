// Package join starts a generation:
//
//  1. Rank 0 swaps the catalog to the next generation, "forming". Every earlier
//     job is now fenced.
//  2. Each rank claims its seat, and says which unsettled shards its node has.
//  3. Rank 0 posts the roster. The ranks salvage what the last job left whole.
//  4. Rank 0 swaps the catalog to "running", and all else is abandoned.
//
// A launch that fails before the last step abandons nothing.
package join

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/run/salvage"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// Member is one process that wants to be a rank.
type Member struct {
	Store       tier.Store
	Rank, World int
	LaunchID    string
	Host        string
	Policy      retention.Policy
	Spool       func(run uuid.UUID) *spool.Spool // may return nil
	Uploader    *upload.Uploader
	Logger      *slog.Logger

	Timeout        time.Duration // for all ranks to arrive
	SalvageTimeout time.Duration
}

// SeatRound is the round in which ranks claim their seats.
const SeatRound = "seat"

// Seat is a process's claim to a rank.
type Seat struct {
	Token    uuid.UUID         `json:"token"`
	Host     string            `json:"host"`
	Holdings []salvage.Holding `json:"holdings,omitempty"`
	Failure  *fault.Remote     `json:"failure,omitempty"` // to read its spool
}

const rosterName = "roster"

type roster struct {
	Tokens  []uuid.UUID   `json:"tokens"` // by rank
	Salvage salvage.Task  `json:"salvage,omitzero"`
	Failure *fault.Remote `json:"failure,omitempty"` // to plan the salvage
}

// Joined is a running generation in which a member has its seat.
type Joined struct {
	Catalog *catalog.Catalog
	Salvage salvage.Report
}

// Join returns once every rank has its seat, and the last job's saves are salvaged.
func (m *Member) Join(ctx context.Context) (Joined, error) {
	if m.Rank == 0 {
		return m.lead(ctx)
	}
	return m.follow(ctx)
}

func (m *Member) group(cat *catalog.Catalog) group.Group {
	return group.Group{Store: m.Store, Term: cat.Term(), Rank: m.Rank, World: m.World, Patience: wait.Patiently}
}

// claim posts a seat. A credential that may not write shows here, so this alone
// does not wait long for one to mend.
func claim(ctx context.Context, g group.Group, seat Seat) error {
	g.Patience = wait.Briefly
	return group.Post(ctx, g, g.VoteName(SeatRound), seat)
}

func (m *Member) salvager(cat *catalog.Catalog) *salvage.Salvager {
	return &salvage.Salvager{Group: m.group(cat), Catalog: cat, Spool: m.Spool(cat.Run), Uploader: m.Uploader, Logger: m.Logger}
}

// seat makes a claim. A spool that cannot be read is tried for a little while, but
// not for so long that the other ranks give up without hearing why.
func (m *Member) seat(ctx context.Context, cat *catalog.Catalog) Seat {
	seat := Seat{Token: uuid.New(), Host: m.Host}
	ctx, cancel := wait.Limit(ctx, min(m.Timeout/2, wait.Patiently))
	defer cancel()
	seat.Failure = fault.ToRemote(wait.Retry(ctx, wait.Briefly, func() (err error) {
		seat.Holdings, err = salvage.Holdings(m.Spool(cat.Run), cat)
		return err
	}))
	return seat
}

// unsalvaged says what to do after a salvage has failed, and leaves the cause where
// `cairn status` finds it.
func unsalvaged(ctx context.Context, g group.Group, err error) error {
	if errors.Is(err, fault.ErrFenced) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second/2)
	defer cancel()
	_ = g.ReportError(ctx, 1, group.ErrorReport{Error: fault.ShortText(err), Time: time.Now().UTC()}) // the caller hears anyway
	return fmt.Errorf("%w: %w\nThe save is kept. Mend the cause and start the job again; `cairn drain` uploads it with no time limit, "+
		"and `cairn discard STORE` gives it up", fault.ErrSalvage, err)
}

// salvage is every rank's part in committing what the last job left.
func (m *Member) salvage(ctx context.Context, salvager *salvage.Salvager, first salvage.Task) (salvage.Report, error) {
	limited, cancel := wait.Limit(ctx, m.SalvageTimeout)
	defer cancel()
	report, err := salvager.Run(limited, first)
	if err != nil {
		return report, unsalvaged(ctx, salvager.Group, err)
	}
	return report, nil
}

// startFailure names rank 0's message that it could not start the generation.
const startFailure = "start-failure"

// watch returns a context that ends when a term does. It sends the first
// catalog in which the term is past forming to started, if that is not nil.
func (m *Member) watch(ctx context.Context, term catalog.Term, started chan<- *catalog.Catalog) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	if m.World > 1 {
		wg.Go(func() {
			follower, polls := catalog.Follower{Store: m.Store}, wait.PollBackoff(m.World)
			var cat *catalog.Catalog
			_ = wait.Sleep(ctx, polls.Next()) // the catalog has just been read
			err := wait.Until(ctx, polls, wait.Forever, func() (done bool, err error) {
				if cat, err = follower.Load(ctx); err != nil {
					return false, err
				}
				return started != nil && cat.Phase != catalog.Forming, cat.Check(term)
			})
			if err != nil {
				cancel(err)
				return
			}
			started <- cat
		})
	}
	return ctx, func() { cancel(nil); wg.Wait() }
}
