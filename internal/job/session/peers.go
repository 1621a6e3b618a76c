package session

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/job/protect"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// PeerConfig is what a session needs in order to work with peers. The zero value has none.
type PeerConfig struct {
	Port    peer.Port // The session closes it.
	Buffers *pool.Pool
	Meter   *object.Meter // counts and paces the copies
}

// peers is a session's work with the other nodes. Its fields are nil if there is none.
type peers struct {
	mesh      *peer.Mesh
	relay     *fetch.Relay
	protector *protect.Protector
}

// startPeers begins to answer the other ranks, and to copy their saves.
func (s *Session) startPeers(joined join.Joined) {
	cfg := s.cfg.Peers
	if cfg.Port == nil {
		return
	}
	if joined.Peers == nil {
		cfg.Port.Close()
		s.drainer.Update(func(l *ledger.Ledger) { l.SetProtection(ledger.Protection{Trouble: joined.WhyNoPeers}) })
		return
	}
	term, owner := s.group.Term, s.drainer.Owner()
	s.mesh = peer.NewMesh(cfg.Port, *joined.Peers, term.Run, term.Generation, s.cfg.Rank)
	peer.ServeShards(s.mesh, owner)
	s.relay = fetch.ServeRelay(s.mesh, s.openForRelay)
	s.protector = protect.New(protect.Config{
		Mesh: s.mesh, Drainer: s.drainer, Owner: owner, Buffers: cfg.Buffers, Meter: cfg.Meter, Saves: s.cfg.SpoolSaves, Logger: s.cfg.Logger,
	})
	s.mesh.Serve()
	s.protector.Start(s.life, &s.background)
	s.background.Go(func() {
		<-s.life.Done()
		s.mesh.Close()
	})
	own := s.mesh.Contact(s.cfg.Rank)
	s.cfg.Logger.Info("listening for peers", "node", own.Node, "address", own.Addr, "nodes", s.mesh.Nodes())
}

// openForRelay opens a save for other nodes' sake, if it is one that this job would restore.
// So a member cannot have this node cache the whole run.
func (s *Session) openForRelay(ctx context.Context, id format.ID) (*fetch.Fetcher, error) {
	cat := s.drainer.Catalog()
	latest, isDraft := cat.Latest(), s.draft != nil && s.draft.Row.ID == id && cat.Pending(id)
	if !isDraft && (latest == nil || latest.ID != id) {
		return nil, fmt.Errorf("%s is not the latest checkpoint: %w", id, fs.ErrNotExist)
	}
	cfg := s.fetchConfig(isDraft)
	cfg.Peers, cfg.Memory = nil, cfg.Memory/2
	return fetch.Open(ctx, cfg, cat.Locate(id))
}

// useCopy gives use a feed of each keeper's copy of this rank's shard, until one works. It
// returns the mildest error, since the save is bad only if every copy is.
func (s *Session) useCopy(ctx context.Context, file format.ID, use func(*pack.Feed) error) error {
	mildest := fault.ErrIncomplete
	for _, keeper := range s.mesh.Holders(file, s.cfg.Rank) {
		err := object.Reread(func() error {
			shard, err := s.mesh.OpenShard(ctx, keeper, file, s.cfg.Rank, format.Sum{})
			if err != nil {
				return err
			}
			return use(spool.RemoteFeed(shard.Index, shard.ReadAt))
		})
		if err == nil {
			return nil
		}
		if fault.Classify(err) != fault.BadSave && !errors.Is(err, peer.ErrAbsent) {
			mildest = err
		}
	}
	return mildest
}

// passOnVerdict lets the other ranks hear that a save is protected before this one closes.
func (p *peers) passOnVerdict(ctx context.Context) {
	if p.protector != nil {
		ctx, cancel := context.WithTimeout(ctx, PartingTime)
		defer cancel()
		p.protector.Linger(ctx)
	}
}

// pauseCopies has the copying give way until resume is called.
func (p *peers) pauseCopies() (resume func()) {
	if p.protector == nil {
		return func() {}
	}
	return p.protector.Pause()
}

func (p *peers) releaseRelay() {
	if p.relay != nil {
		p.relay.Release()
	}
}

// WaitProtected returns nil once a save, or a later one, would survive the loss of a node.
func (s *Session) WaitProtected(ctx context.Context, id format.ID) error {
	if s.precedesRollback(id) {
		return s.checkSurvived(id)
	}
	ctx, done := s.bind(ctx)
	defer done()
	ctx, unwatch := s.pulse.Until(ctx, s.drainer.CheckCanCommit)
	defer unwatch()
	return s.drainer.WaitProtected(ctx, id)
}
