package commit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// assemble returns the manifest and the catalog row of shards that fit together.
func assemble(shards []storedShard, l *layout, floor format.ID, now time.Time) (*format.Manifest, catalog.Row, error) {
	labels := mergeLabels(shards)
	if len(labels.Metrics) > limit.Metrics {
		return nil, catalog.Row{}, refuse(fmt.Errorf("a checkpoint is limited to %d metrics", limit.Metrics))
	}
	row := newRow(shards, l, labels, now)
	rowJSON, err := json.Marshal(catalog.ManifestRow{Row: row, Floor: floor})
	m := &format.Manifest{
		Location:   shards[0].Location,
		Metadata:   labels.Metadata,
		Entries:    entriesWithSizes(shards, l),
		Placements: l.placements,
		Row:        rowJSON,
	}
	for _, s := range shards {
		m.Shards = append(m.Shards, format.ShardRef{Size: s.Size, Content: s.Content})
	}
	return m, row, err
}

// mergeLabels returns the labels of all ranks. Where they disagree, the lowest rank's stand.
func mergeLabels(shards []storedShard) format.Labels {
	all := format.Labels{Metadata: map[string]string{}, Metrics: map[string]float64{}, Origin: shards[0].info.Labels.Origin}
	for _, s := range slices.Backward(shards) {
		maps.Copy(all.Metadata, s.info.Labels.Metadata)
		maps.Copy(all.Metrics, s.info.Labels.Metrics)
		all.Pin = cmp.Or(s.info.Labels.Pin, all.Pin)
		all.History = max(s.info.Labels.History, all.History)
	}
	return all
}

func newRow(shards []storedShard, l *layout, labels format.Labels, now time.Time) catalog.Row {
	var stateBytes, storedBytes int64
	for _, s := range shards {
		stateBytes += s.info.Size
		storedBytes += s.Size
	}
	var pins catalog.Marks
	if labels.Pin != "" {
		pins = catalog.Marks{{Name: labels.Pin}}
	}
	nan, nanCount := tensorsWithNaN(shards, l.entries)
	return catalog.Row{
		ID:                shards[0].ID,
		Step:              shards[0].Step,
		World:             len(shards),
		Committed:         now.UTC(),
		Bytes:             stateBytes,
		Stored:            storedBytes,
		Metrics:           catalog.ConvertMetrics[catalog.Metric](labels.Metrics),
		Borrows:           borrows(shards),
		Origin:            labels.Origin,
		DifferingReplicas: differingReplicas(shards, l.entries),
		NaN:               nan,
		NaNCount:          nanCount,
		History:           labels.History,
		Pins:              pins,
	}
}

// tensorsWithNaN names and counts the tensors in which any rank's upload found a NaN.
func tensorsWithNaN(shards []storedShard, entries []shard.Entry) (names []string, count int) {
	found := map[format.NameHash]bool{}
	for i := range shards {
		maps.Copy(found, shards[i].info.NaN.Set())
	}
	return namesOf(found, entries), len(found)
}

// namesOf returns the first few names that have the given hashes. The list is cut short, because
// it stays in the catalog.
func namesOf(hashes map[format.NameHash]bool, entries []shard.Entry) (names []string) {
	const mostNames, longestName = 16, 256
	for i := 0; i < len(entries) && len(names) < min(len(hashes), mostNames); i++ {
		name := entries[i].Name
		if i > 0 && name == entries[i-1].Name || !hashes[format.HashName(name)] {
			continue
		}
		if len(name) > longestName {
			name = name[:longestName] + "..."
		}
		names = append(names, strings.ToValidUTF8(name, "?")) // it goes through JSON
	}
	return names
}

// entriesWithSizes returns the layout's entries, with the sizes of those that are not
// tensors. These sizes change from save to save, so they are not part of a layout.
func entriesWithSizes(shards []storedShard, l *layout) []shard.Entry {
	if !slices.ContainsFunc(shards, func(s storedShard) bool { return len(s.info.Objects) > 0 }) {
		return l.entries
	}
	entries := slices.Clone(l.entries)
	for rank, s := range shards {
		for _, o := range s.info.Objects {
			form := format.Form{PerRank: o.PerRank}
			if i, ok := place.Find(entries, o.Name, form.Owner(rank)); ok && entries[i].Kind != shard.KindTensor {
				entries[i].Size = o.Size
			}
		}
	}
	return entries
}

// writeManifest creates the manifest, or accepts the one that an earlier try created.
func (c *Committer) writeManifest(ctx context.Context, m *format.Manifest) error {
	data, err := m.Encode()
	if err != nil {
		return refuse(err)
	}
	err = c.Store.Create(ctx, m.Path(format.ManifestFile), tier.Bytes(data))
	if !errors.Is(err, tier.ErrExists) {
		return err
	}
	earlier, err := object.ReadManifest(ctx, c.Store, m.Location)
	if err == nil && !slices.Equal(earlier.Shards, m.Shards) {
		err = refuse(errors.New("it has a manifest of other shards"))
	}
	return err
}
