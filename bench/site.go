package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
)

// hosts is how many nodes a site has. Each runs one rank.
const hosts = 4

// A process is one rank of a job, be it Cairn's or DCP's.
type process interface {
	ask(order) (outcome, error)
	// kill ends the process as kill -9 does. It may be called during ask.
	kill()
	Close() error
}

// cairnProcess is a child that runs [serveRank].
type cairnProcess struct{ *child[order, outcome] }

func (p cairnProcess) kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
}

// A site is four hosts, a store, and the links between them. It runs one job, launch after launch.
type site struct {
	setup
	dcp *dcpServer // nil if the job uses Cairn

	bridge   bridge
	nodeRate int64
	dir      string
	nodes    [hosts]string // A node that replaces a lost one has a new name.
	server   *child[conditions, serverState]
	link     blobfake.Link
	store    *url.URL
	ranks    []process
}

// newSite returns a site with no job yet.
func (b *bench) newSite(ctx context.Context, with setup, storeRate int64) (s *site, err error) {
	s = &site{setup: with, nodeRate: b.nodeRate(), link: blobfake.Link{Latency: b.scaled(20 * time.Millisecond)}}
	for host := range s.nodes {
		s.nodes[host] = rand.Text()
	}
	s.dir, err = os.MkdirTemp(b.dir, "site-")
	if err == nil && b.netns {
		err = s.connect(ctx)
	}
	if err != nil {
		return nil, err
	}
	cmd, err := s.bridge.command(ctx, storeHost, serverRole)
	if err != nil {
		return nil, err
	}
	s.server, err = startChild[conditions, serverState](cmd)
	if err != nil {
		return nil, err
	}
	state, err := s.server.ask(conditions{})
	if err == nil {
		s.store, err = url.Parse(state.URL)
	}
	if err = errors.Join(err, s.setStoreRate(ctx, storeRate)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *site) connect(ctx context.Context) (err error) {
	s.bridge, err = newBridge(ctx)
	for host := 0; host < hosts && err == nil; host++ {
		err = s.bridge.shape(ctx, host, s.nodeRate)
	}
	return err
}

func (s *site) setStoreRate(ctx context.Context, rate int64) error {
	if s.bridge == "" {
		s.link.TotalRate = rate
	} else if err := s.bridge.shape(ctx, storeHost, rate); err != nil {
		return err
	}
	_, err := s.served()
	return err
}

// served returns the bytes that have left the store since the last call, or the last crash.
func (s *site) served() (int64, error) {
	state, err := s.server.ask(conditions{Link: s.link})
	return state.Stats.BytesServed, err
}

// start starts a process on each host, and waits until all have made their initial state.
func (s *site) start(ctx context.Context) error {
	for host := range hosts {
		p, err := s.startProcess(ctx, host)
		if err != nil {
			return err
		}
		s.ranks = append(s.ranks, p)
	}
	launch := rand.Text()
	_, err := slowest(hosts, func(rank int) error {
		node := s.nodes[rank]
		p := placement{setup: s.setup, Rank: rank, Launch: launch, Node: node, Store: s.store.String(), Spool: filepath.Join(s.dir, node)}
		if s.bridge == "" {
			p.LinkRate = s.nodeRate
		}
		_, err := s.ranks[rank].ask(order{Do: doStart, Place: &p})
		return err
	})
	if err != nil {
		return s.explain(err)
	}
	return nil
}

func (s *site) startProcess(ctx context.Context, host int) (process, error) {
	if s.dcp != nil {
		return s.dcp.fork(s.bridge.namespace(host))
	}
	cmd, err := s.bridge.command(ctx, host, rankRole)
	if err != nil {
		return nil, err
	}
	// Cairn speaks plain HTTP beyond loopback only to an emulator that is named.
	cmd.Env = append(cmd.Env, fmt.Sprintf("AZURE_STORAGE_ENDPOINT=http://%s/%s", s.store.Host, blobfake.Account), "NO_PROXY=*")
	c, err := startChild[order, outcome](cmd)
	return cairnProcess{c}, err
}

// outcomes are the answers to one order, by rank.
type outcomes [hosts]outcome

// most returns the highest value of any rank.
func (all outcomes) most(value func(outcome) float64) (most float64) {
	for _, a := range all {
		most = max(most, value(a))
	}
	return most
}

func (all outcomes) sum(value func(outcome) float64) (sum float64) {
	for _, a := range all {
		sum += value(a)
	}
	return sum
}

// seconds returns how long the job had to wait, which is as long as its slowest rank.
func (all outcomes) seconds() float64 { return all.most(func(a outcome) float64 { return a.Seconds }) }

// ask gives every rank the same order at once. If one fails, the rest are killed, as a
// launcher would kill them.
func (s *site) ask(o order) (all outcomes, err error) {
	_, err = slowest(hosts, func(rank int) (err error) {
		all[rank], err = s.ranks[rank].ask(o)
		if err != nil {
			s.kill()
		}
		return err
	})
	if err != nil {
		return all, fmt.Errorf("%s: %w", o.Do, err)
	}
	for _, a := range all {
		if a.Step != all[0].Step {
			return all, fmt.Errorf("%s: ranks are at steps %d and %d", o.Do, all[0].Step, a.Step)
		}
	}
	return all, nil
}

// do gives several orders, and returns the answers to the first.
func (s *site) do(orders ...order) (first outcomes, err error) {
	for i, o := range orders {
		all, err := s.ask(o)
		if err != nil {
			return first, s.explain(err)
		}
		if i == 0 {
			first = all
		}
	}
	return first, nil
}

// launch starts the job with nothing of its spools in the page cache, restores, and checks the state.
func (s *site) launch(ctx context.Context) (outcomes, error) {
	if err := errors.Join(evict(s.dir), s.start(ctx)); err != nil {
		return outcomes{}, err
	}
	return s.do(order{Do: doResume}, order{Do: doCheck})
}

func (s *site) kill() {
	for _, p := range s.ranks {
		p.kill()
	}
}

// reap kills the ranks, waits until they have gone, and returns how each ended and what it printed.
func (s *site) reap() (ends error) {
	s.kill()
	for _, p := range s.ranks {
		closing(&ends, p)
	}
	s.ranks = nil
	return ends
}

// explain ends a job that has failed, and adds its ranks' last words to the error.
func (s *site) explain(err error) error { return errors.Join(err, s.reap()) }

// crash kills every rank, and replaces the lost hosts by nodes with empty disks.
func (s *site) crash(lost ...int) error {
	_ = s.reap() // They were killed.
	// The kernel would go on delivering what the dead had sent, which on so slow a link takes seconds.
	_, err := s.server.ask(conditions{Link: s.link, Disconnect: true})
	for _, host := range lost {
		err = cmp.Or(err, os.RemoveAll(filepath.Join(s.dir, s.nodes[host])))
		s.nodes[host] = rand.Text()
	}
	return err
}

func (s *site) Close() error {
	_ = s.reap() // They were killed.
	return errors.Join(s.server.Close(), discard(s.dir))
}
