// Package join starts a generation. The ranks of a new launch find each other through the
// store, take the run over from the last job, and commit what that job left:
//
//  1. Rank 0 swaps the catalog to the next generation, in the phase "forming". Every earlier
//     job is now fenced: it can commit nothing more.
//  2. Each process claims a seat, which is a create-only message named for its rank. The seat
//     lists the shards that the last job left in that node's spool.
//  3. Rank 0 posts the roster, which names the process in each seat and the first save to
//     salvage. The ranks upload and commit what the last job left whole: see package salvage.
//  4. Rank 0 swaps the catalog to the phase "running", which abandons all other leftovers.
//
// With FastResume, the third step only makes a draft of the newest whole save. The last step
// then spares that save, and the job salvages it in the background.
//
// A launch that fails before the last step abandons nothing. lead.go has rank 0's side, and
// follow.go that of the other ranks.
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
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/pulse"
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
	Host        string // is only shown to operators
	Policy      retention.Policy
	Spool       func(run uuid.UUID) *spool.Spool // returns nil if there is no spool
	Uploader    *upload.Uploader
	Logger      *slog.Logger
	Activity    *wait.Activity          // counts the bytes that this process moves
	Protection  func() group.Protection // optional; see [pulse.Config]
	Peering     *Peering                // nil unless it has opened a port for peers
	RunName     string                  // optional; a run of another name is refused
	RefuseLive  bool                    // A run whose job is alive is refused.
	FastResume  bool                    // Rank 0's counts.

	Timeout      time.Duration // for all ranks to arrive
	DrainTimeout time.Duration // for saves to be uploaded and committed

	rejoining bool // Every rank was there a moment ago, so one that is silent is not merely late.
}

// SeatRound is the round in which ranks claim their seats.
const SeatRound = "seat"

// Seat is a process's claim to a rank.
type Seat struct {
	Process  uuid.UUID         `json:"token"` // is random, and tells two processes with one rank apart
	Host     string            `json:"host"`
	Holdings []salvage.Holding `json:"holdings,omitempty"`
	// SpoolKnown says that the last job used its spool.
	SpoolKnown bool          `json:"spool_known,omitempty"`
	Peering    *Peering      `json:"peering,omitempty"`
	Failure    *fault.Remote `json:"failure,omitempty"` // why its spool cannot be read
}

const rosterName = "roster"

// roster is rank 0's message that every seat is taken.
type roster struct {
	Processes []uuid.UUID  `json:"tokens"` // by rank
	Salvage   salvage.Task `json:"salvage,omitzero"`
	Draft     salvage.Task `json:"draft,omitzero"` // zero unless the job is to resume before the salvage
	// WhyNoPeers is empty if a directory of the peers has been posted.
	WhyNoPeers string        `json:"why_no_peers,omitempty"`
	Failure    *fault.Remote `json:"failure,omitempty"` // why no salvage could be planned
}

// Joined is a running generation in which a member has its seat.
type Joined struct {
	Catalog *catalog.Catalog
	Salvage salvage.Report
	Pulse   *pulse.Pulse // is running, and the caller must stop it
	// Resumption is nil unless the salvage is still to be run.
	Resumption *Resumption
	// Peers is nil if the ranks do not reach each other, and WhyNoPeers then says why.
	Peers      *peer.Directory
	WhyNoPeers string
}

// Resumption is a salvage that has been left to the background, and the save that the job may
// load meanwhile.
type Resumption struct {
	Draft    *salvage.Draft
	Salvager *salvage.Salvager
	First    salvage.Task
}

// Join returns once every rank has its seat, and the last job's saves are salvaged or drafted.
func (m *Member) Join(ctx context.Context) (Joined, error) {
	if m.Rank == 0 {
		return m.lead(ctx)
	}
	return m.follow(ctx)
}

// Rejoin is Join for a generation that a rollback has begun for these very ranks.
func (m *Member) Rejoin(ctx context.Context, forming *catalog.Catalog) (Joined, error) {
	deadline := time.Now().Add(m.Timeout)
	m.rejoining = true
	if m.Rank == 0 {
		return m.form(ctx, forming, deadline)
	}
	joined, err := m.sit(ctx, forming, deadline)
	if errors.Is(err, errNotSeated) {
		err = fmt.Errorf("%w: a later launch has begun; stop this job", fault.ErrFenced)
	}
	return joined, err
}

// NewLaunch returns a launch of this member's job.
func (m *Member) NewLaunch(id string) catalog.Launch {
	launch := catalog.NewLaunch(id, m.World)
	launch.Spool = m.Spool(uuid.Nil) != nil
	return launch
}

// Group returns this member's view of a catalog's generation.
func (m *Member) Group(cat *catalog.Catalog) group.Group {
	return group.Group{Store: m.Store, Term: cat.Term(), Rank: m.Rank, World: m.World, Timeout: min(m.Timeout, m.DrainTimeout)}
}

// patientGroup is Group for joining, which can afford to wait for a store that is blocked.
func (m *Member) patientGroup(cat *catalog.Catalog) group.Group {
	g := m.Group(cat)
	g.Patience = wait.Patiently
	return g
}

// claim posts a seat. For most ranks it is the first write, and so is where a read-only
// credential shows. That is a mistake and no outage, so claim does not wait long for it to pass.
func claim(ctx context.Context, g group.Group, seat Seat) error {
	g.Patience = wait.Briefly
	return group.Post(ctx, g, g.VoteName(SeatRound), seat)
}

func (m *Member) salvager(cat *catalog.Catalog) *salvage.Salvager {
	return &salvage.Salvager{Group: m.patientGroup(cat), Catalog: cat, Spool: m.Spool(cat.Run), Uploader: m.Uploader, Logger: m.Logger}
}

// seat lists this node's leftovers. It tries an unreadable spool for a little while, but not
// for so long that the other ranks would give up without hearing why.
func (m *Member) seat(ctx context.Context, cat *catalog.Catalog) Seat {
	seat := Seat{Process: uuid.New(), Host: m.Host}
	ctx, cancel := wait.Limit(ctx, min(m.Timeout/2, wait.Patiently))
	defer cancel()
	seat.Failure = fault.ToRemote(wait.Retry(ctx, wait.Briefly, func() (err error) {
		seat.Holdings, err = salvage.Holdings(m.Spool(cat.Run), cat)
		return err
	}))
	if s := m.Spool(cat.Run); s != nil {
		seat.SpoolKnown = s.KnowsLastLaunch(cat)
	}
	seat.Peering = m.peering(cat, seat)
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
	_ = g.ReportError(ctx, 1, group.ErrorReport{Error: fault.ShortText(err), Time: time.Now().UTC()}) // The caller is told anyway.
	return fmt.Errorf("%w: %w\nThe save is kept. Mend the cause and start the job again; `cairn drain` uploads it with no time limit, "+
		"and `cairn discard STORE` gives it up", fault.ErrSalvage, err)
}

// salvage is every rank's part in committing what the last job left, or in making a draft of it.
func (m *Member) salvage(ctx context.Context, p *pulse.Pulse, salvager *salvage.Salvager, r roster) (Joined, error) {
	limited, cancel := p.Limit(ctx, m.DrainTimeout)
	defer cancel()
	joined := Joined{WhyNoPeers: r.WhyNoPeers}
	var draft *salvage.Draft
	var err error
	if r.Draft.Save != (format.ID{}) {
		draft, err = salvager.Draft(limited, r.Draft)
	}
	switch {
	case err != nil:
	case draft != nil:
		joined.Salvage, joined.Resumption = draft.Report, &Resumption{draft, salvager, r.Salvage}
	default:
		joined.Salvage, err = salvager.Run(limited, r.Salvage)
	}
	if err != nil {
		return Joined{}, unsalvaged(ctx, salvager.Group, err)
	}
	return joined, nil
}

// startFailure names rank 0's message that it could not start the generation.
const startFailure = "start-failure"

// watch returns a context that ends if a later launch fences the term. If started is not
// nil, watch sends it the first catalog in which the term is past forming, and then stops.
func (m *Member) watch(ctx context.Context, term catalog.Term, started chan<- *catalog.Catalog) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	if m.World > 1 {
		wg.Go(func() {
			follower, polls := catalog.Follower{Store: m.Store}, wait.PollBackoff(m.World)
			var cat *catalog.Catalog
			_ = wait.Sleep(ctx, polls.Next()) // The caller has just read the catalog.
			err := wait.Until(ctx, polls, wait.Forever, func() (done bool, err error) {
				cat, err = follower.Load(ctx)
				if err != nil {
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
	return ctx, func() {
		cancel(nil)
		wg.Wait()
	}
}
