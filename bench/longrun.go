package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/open"
)

// A longRun is a job that makes many small saves, with its spool and its store on the disk.
type longRun struct {
	saves   int
	keep    retention.Policy
	model   model
	changed int // how many tensors change before each save; they take turns
}

// longRunCost is what a longRun took, and what it left.
type longRunCost struct {
	cpu     float64 // seconds, for all saves
	listed  int64   // entries, in all listings of the store
	sent    float64 // of the state, by the average save
	lenders int     // the most saves from which any checkpoint borrows
	catalog int     // bytes
	load    float64 // seconds for a new reader to load the catalog
}

// listCounter counts the entries that a store's listings yield.
type listCounter struct {
	tier.Store
	listed *atomic.Int64
}

func (s listCounter) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return func(yield func(tier.Info, error) bool) {
		for info, err := range s.Store.List(ctx, dir) {
			s.listed.Add(1)
			if !yield(info, err) {
				return
			}
		}
	}
}

func (l longRun) run(ctx context.Context, dir string) (c longRunCost, err error) {
	dir, err = os.MkdirTemp(dir, "")
	if err != nil {
		return c, err
	}
	defer func() { err = errors.Join(err, discard(dir)) }()
	store, err := open.URL(ctx, filepath.Join(dir, "store"))
	if err != nil {
		return c, err
	}
	defer closing(&err, store)
	var listed atomic.Int64
	before := cpuSeconds()
	t, err := newTeam(ctx, checkpoint.Config{Store: listCounter{store, &listed}, Spool: filepath.Join(dir, "spool"), Keep: l.keep}, l.model)
	if err != nil {
		return c, err
	}
	if err := errors.Join(l.save(ctx, t), t.Close()); err != nil {
		return c, err
	}
	c.cpu, c.listed = cpuSeconds()-before, listed.Load()
	c.sent = float64(t.jobs[0].Stats().UploadedBytes) / float64(l.saves*l.model.size())
	return c, c.inspect(ctx, store)
}

func (l longRun) save(ctx context.Context, t *team) error {
	for save := range l.saves {
		for i := range l.changed {
			l.model[(save*l.changed+i)%len(l.model)].data[0]++
		}
		if _, _, err := t.saveAsIs(ctx, checkpoint.ModeSync); err != nil {
			return err
		}
		if _, err := t.drain(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *longRunCost) inspect(ctx context.Context, store tier.Store) (err error) {
	var cat *catalog.Catalog
	c.load, err = timed(func() (err error) {
		cat, err = catalog.Load(ctx, store)
		return err
	})
	if err != nil {
		return err
	}
	for i := range cat.Rows {
		c.lenders = max(c.lenders, len(cat.Rows[i].Borrows))
	}
	data, _, err := store.Load(ctx, format.CatalogName, "")
	c.catalog = len(data)
	return err
}

func (b *bench) longRunTurn(name string, l longRun) turn {
	return func(ctx context.Context) error {
		c, err := l.run(ctx, b.dir)
		b.record("CPU: "+name, "s", c.cpu)
		b.record("listed for each save: "+name, "entries", float64(c.listed)/float64(l.saves))
		b.record("catalog: "+name, "KB", float64(c.catalog)/1e3)
		b.record("load of the catalog: "+name, "s", c.load)
		if l.changed < len(l.model) {
			b.record("lenders: "+name, "saves", float64(c.lenders))
			b.record("sent: "+name, "of the state", c.sent)
		}
		return err
	}
}

// keepAll compares a job that keeps every checkpoint with one that keeps three.
func (b *bench) keepAll(ctx context.Context) error {
	saves, m := max(b.share(2000), 10), randomModel(4, 4<<10)
	all, longer := fmt.Sprintf("%d kept", saves), fmt.Sprintf("%d kept", 5*saves)
	err := b.interleave(ctx, 0,
		b.longRunTurn(all, longRun{saves: saves, model: m, changed: len(m)}),
		b.longRunTurn("3 kept", longRun{saves: saves, keep: retention.Policy{Last: 3}, model: m, changed: len(m)}))
	if err == nil {
		err = b.longRunTurn(longer, longRun{saves: 5 * saves, model: m, changed: len(m)})(ctx)
	}
	b.atMost("CPU with "+all+" / with 3 kept", b.median("CPU: "+all)/b.median("CPU: 3 kept"), 2.5)
	b.atMost("entries listed for each save, "+longer+" / "+all, b.median("listed for each save: "+longer)/b.median("listed for each save: "+all), 1.2)
	return err
}

// keepIncremental keeps every save of 1,000 tensors, of which two change each time.
func (b *bench) keepIncremental(ctx context.Context) error {
	saves, m := max(b.share(40), 2), randomModel(1000, 4<<10)
	few, many := fmt.Sprintf("%d saves", saves), fmt.Sprintf("%d saves", 10*saves)
	err := b.interleave(ctx, 0,
		b.longRunTurn(few, longRun{saves: saves, model: m, changed: 2}),
		b.longRunTurn(many, longRun{saves: 10 * saves, model: m, changed: 2}))
	b.atMost("CPU of "+many+" / of "+few, b.median("CPU: "+many)/b.median("CPU: "+few), 20)
	b.atMost("lenders of any checkpoint", b.highest("lenders: "+many), 16)
	return err
}
