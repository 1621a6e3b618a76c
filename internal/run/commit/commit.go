// Package commit turns a save whose shards are all stored into a checkpoint: it
// checks that they fit together, writes the manifest, and swaps the catalog.
package commit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// Committer commits saves, one at a time, for the holder of a term.
type Committer struct {
	Store tier.Store
	Term  catalog.Term
	// SavedIn is the term in which the saves were made.
	SavedIn catalog.Term

	layout *layout // of the last save; most saves have the same
}

// Request names a save to commit.
type Request struct {
	ID format.ID
	// World is the number of shards that the save must have, or 0 to go by what its
	// shards say.
	World int
	// Confirmed says that every rank has confirmed that its shard is of the last call
	// that it made for that step. Those shards are of one state, however many calls
	// each rank made.
	Confirmed bool
	// Floor is one that the catalog is known to have reached. Manifests record
	// it, so that an older catalog shows up as one.
	Floor format.ID
	// Also, if set, changes the catalog further in the swap that commits.
	Also func(*catalog.Catalog)
}

// Commit makes a checkpoint of a save.
//
// [fault.ErrIncomplete] may pass, and so may an error of the store. A save that gives
// [fault.ErrRefused] or [fault.ErrAbandoned] will never commit.
func (c *Committer) Commit(ctx context.Context, req Request) error {
	id, world := req.ID, req.World
	save := format.Location{Run: c.Term.Run, ID: id}
	sizes, err := object.ListShards(ctx, c.Store, save)
	if err != nil {
		return err
	}
	if world == 0 {
		first, err := object.OpenFirst(ctx, c.Store, save, sizes)
		if err != nil {
			return c.explainDamage(ctx, id, err)
		}
		world = first.World
	}
	if missing := format.Missing(world, func(rank int) bool { return sizes[rank] > 0 }); missing != nil {
		return fmt.Errorf("%w: %s lacks %s", fault.ErrIncomplete, id, missing.Named())
	}

	shards, err := c.readShards(ctx, save, world, sizes)
	if err != nil {
		return c.explainDamage(ctx, id, err)
	}
	m, row, err := c.assemble(ctx, req, shards)
	if err != nil {
		return c.explainDamage(ctx, id, err)
	}
	if err := c.checkLenders(ctx, shards); err != nil {
		return err
	}
	if err := c.writeManifest(ctx, m); err != nil {
		return c.explainDamage(ctx, id, err)
	}
	_, err = catalog.Update(ctx, c.Store, func(cat *catalog.Catalog) error {
		if err := cat.CheckReached(c.Term.Run, req.Floor); err != nil {
			return err
		}
		isNew := !cat.Committed(id)
		if err := cat.Commit(c.Term, row, bases(shards)); err != nil {
			return err
		}
		if isNew && req.Also != nil {
			req.Also(cat)
		}
		return nil
	})
	return err
}

func refuse(why error) error { return fmt.Errorf("%w: %w", fault.ErrRefused, why) }

// explainDamage refuses a save whose objects are bad, unless that is because it was
// settled meanwhile and they are being collected.
func (c *Committer) explainDamage(ctx context.Context, id format.ID, err error) error {
	if !errors.Is(err, fault.ErrCorrupt) {
		return err
	}
	cat, loadErr := catalog.Load(ctx, c.Store)
	if loadErr != nil {
		return loadErr
	}
	if done, why := cat.CheckCommit(c.Term, id); done || why != nil {
		return why
	}
	return refuse(err)
}

// stored is the end of one rank's shard.
type stored struct {
	*object.ShardReader
	info format.Info
}

func (c *Committer) readShards(ctx context.Context, save format.Location, world int, sizes map[int]int64) ([]stored, error) {
	shards := make([]stored, world)
	var g errgroup.Group // the readers go on using ctx
	g.SetLimit(object.Parallel)
	for rank := range shards {
		g.Go(func() (err error) {
			s := &shards[rank]
			if s.ShardReader, err = object.OpenListed(ctx, c.Store, save, rank, sizes[rank]); err == nil {
				s.info, err = s.Info()
			}
			return err
		})
	}
	return shards, g.Wait()
}

func (c *Committer) assemble(ctx context.Context, req Request, shards []stored) (*format.Manifest, catalog.Row, error) {
	first := shards[0]
	m := &format.Manifest{Location: first.Location, Metadata: map[string]string{}}
	row := catalog.Row{ID: first.ID, Step: first.Step, World: len(shards), Committed: time.Now().UTC(), Borrows: borrows(shards)}
	if err := checkHeaders(shards); err != nil {
		return nil, row, err
	}
	if err := c.checkCalls(shards, req.Confirmed); err != nil {
		return nil, row, err
	}
	if err := checkWitnesses(shards); err != nil {
		return nil, row, refuse(err)
	}
	if !c.layout.describes(shards) {
		merged, err := mergeLayouts(ctx, shards)
		if err != nil {
			return nil, row, err
		}
		c.layout = merged
	}
	if len(c.layout.entries) == 0 { // it would push a real checkpoint out
		return nil, row, refuse(errors.New("no rank's state has anything in it"))
	}
	m.Entries, m.Placements = slices.Clone(c.layout.entries), c.layout.placements
	row.DifferingReplicas = differingReplicas(shards, m.Entries)

	// Where labels disagree, the lowest rank's stand.
	metrics := map[string]float64{}
	for _, s := range slices.Backward(shards) {
		maps.Copy(m.Metadata, s.info.Labels.Metadata)
		maps.Copy(metrics, s.info.Labels.Metrics)
		row.Origin = s.info.Labels.Origin
		if pin := s.info.Labels.Pin; pin != "" {
			row.Pins = catalog.Marks{{Name: pin}}
		}
	}
	if len(metrics) > limit.Metrics {
		return nil, row, refuse(fmt.Errorf("a checkpoint is limited to %d metrics", limit.Metrics))
	}
	row.Metrics = catalog.ConvertMetrics[catalog.Metric](metrics)

	for rank, s := range shards {
		m.Shards = append(m.Shards, format.ShardRef{Size: s.Size, Content: s.Content})
		row.Bytes, row.Stored = row.Bytes+s.info.Size, row.Stored+s.Size
		for _, o := range s.info.Objects {
			part := format.Part{PerRank: o.PerRank}
			if i, ok := place.Find(m.Entries, o.Name, part.Owner(rank)); ok && m.Entries[i].Kind != shard.KindTensor {
				m.Entries[i].Size = o.Size
			}
		}
	}
	var err error
	m.Row, err = json.Marshal(catalog.ManifestRow{Row: row, Floor: req.Floor})
	return m, row, err
}

func checkHeaders(shards []stored) error {
	for _, s := range shards {
		if s.World != len(shards) {
			return refuse(fmt.Errorf("rank %d saved as one of %d ranks, not %d", s.Rank, s.World, len(shards)))
		}
		if s.Step != shards[0].Step {
			return fmt.Errorf("%w: save %s is step %d on rank 0 and step %d on rank %d",
				ErrMisnumbered, s.ID, shards[0].Step, s.Step, s.Rank)
		}
	}
	return nil
}

func checkWitnesses(shards []stored) error {
	type piece struct {
		name string
		key  format.Sum
	}
	type sighting struct {
		rank     int
		sum      format.Sum
		reported bool
	}
	seen := map[piece]*sighting{}
	var problems []error
	for rank, s := range shards {
		for _, w := range s.info.Witnesses {
			first := seen[piece{w.Name, w.Piece}]
			if first == nil {
				seen[piece{w.Name, w.Piece}] = &sighting{rank: rank, sum: w.Sum}
			} else if first.sum != w.Sum && !first.reported {
				first.reported = true
				problems = append(problems, fmt.Errorf("%.200q differs between ranks %d and %d, and is saved as replicated: if it should differ, use shard.PerRank",
					w.Name, first.rank, rank))
			}
		}
	}
	return place.Problems(problems)
}

func (c *Committer) writeManifest(ctx context.Context, m *format.Manifest) error {
	data, err := m.Encode()
	if err != nil {
		return refuse(err)
	}
	err = c.Store.Create(ctx, m.Path(format.ManifestFile), tier.Bytes(data))
	if !errors.Is(err, tier.ErrExists) {
		return err
	}
	// An earlier try made it from the same shards, which never change.
	earlier, err := object.ReadManifest(ctx, c.Store, m.Location)
	if err == nil && !slices.Equal(earlier.Shards, m.Shards) {
		err = refuse(errors.New("it has a manifest of other shards"))
	}
	return err
}
