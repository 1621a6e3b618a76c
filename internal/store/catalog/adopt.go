package catalog

// This file is the part of a repair that deals with a store which has several catalogs.

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// AdoptNewest makes the newest of a store's catalogs the only one, if its strays leave that in
// doubt, and reports whether they did. Of two that have come equally far, it takes the one that was
// copied in. It keeps what [Catalog.absorb] keeps of the others. It can be interrupted and called again.
//
// If they have forked, there is no newest. AdoptNewest then changes nothing, and gives
// [fault.ErrLostCatalog].
func AdoptNewest(ctx context.Context, store tier.Store) (adopted bool, err error) {
	own, version, broken, err := Inspect(ctx, store)
	if err != nil {
		return false, err
	}
	strays, err := findStrays(ctx, store, broken)
	if own != nil {
		strays = slices.DeleteFunc(strays, own.supersedes)
	}
	if err != nil || len(strays) == 0 {
		return false, err
	}
	runs, err := ListRuns(ctx, store)
	if err != nil {
		return false, err
	}
	if own != nil && !slices.ContainsFunc(strays, func(s stray) bool { return s.Run == own.Run || slices.Contains(runs, s.Run) }) {
		return true, RemoveStrays(ctx, store) // They are of another run, whose saves have been moved out.
	}

	slices.SortStableFunc(strays, func(a, b stray) int { return compareProgress(a.Catalog, b.Catalog) })
	newest := strays[len(strays)-1]
	var others []*Catalog
	if own != nil {
		others = append(others, own)
	}
	for _, s := range slices.Backward(strays[:len(strays)-1]) {
		others = append(others, s.Catalog)
	}
	if slices.ContainsFunc(others, func(c *Catalog) bool { return forked(newest.Catalog, c) }) {
		return false, severalCatalogs(store)
	}
	if err := newest.CheckWritable(); err != nil {
		return false, err
	}
	whole, err := findWhole(ctx, store, append(others, newest.Catalog))
	if err != nil {
		return false, err
	}
	newest.absorb(others, whole, time.Now())
	if broken {
		err = replaceHeads(ctx, store, newest)
	} else {
		err = adopt(ctx, store, newest, version)
	}
	if err != nil {
		return false, err
	}
	return true, RemoveStrays(ctx, store) // One that has come as far would bring the doubt back.
}

// replaceHeads makes a stray the only version in a catalog.record that has several, and so cannot
// be swapped. It adds the new version first, so that a crash here loses nothing.
func replaceHeads(ctx context.Context, store tier.Store, s stray) error {
	s.markAdopted(checksum(s.data))
	data, err := s.encode()
	if err != nil {
		return err
	}
	files, _ := object.AsFiles(store)
	swaps, _, _ := strings.Cut(cmp.Or(s.version, "1"), "-")
	version := swaps + "-" + rand.Text()
	if err := object.Ensure(ctx, files, format.CatalogDir+"/"+versionPrefix+version, data); err != nil {
		return err
	}
	if err := object.Ensure(ctx, files, format.CatalogDir+"/"+headPrefix+version, nil); err != nil {
		return err
	}
	return clearRecordDir(ctx, store, version)
}

// findWhole returns the checkpoints of the given catalogs whose files are all in the store, with
// the right sizes. It takes one listing for each save.
func findWhole(ctx context.Context, store tier.Store, catalogs []*Catalog) (map[format.ID]bool, error) {
	whole, files := map[format.ID]bool{}, map[format.ID][]tier.Info{}
	for _, c := range catalogs {
		for _, row := range c.Rows {
			for _, id := range row.Saves() {
				if _, listed := files[id]; listed {
					continue
				}
				infos, err := object.List(ctx, store, c.Locate(id).Dir())
				if err != nil {
					return nil, err
				}
				files[id] = infos
			}
			whole[row.ID] = row.isWhole(files)
		}
	}
	return whole, nil
}

// isWhole reports whether the files, which are by save, have all that the row needs.
func (r *Row) isWhole(files map[format.ID][]tier.Info) bool {
	shardBytes := func(id format.ID, wanted func(rank int) bool) (total int64) {
		for _, file := range files[id] {
			if rank, ok := format.ParseShardFile(file.Name); ok && wanted(rank) {
				total += file.Size
			}
		}
		return total
	}
	return slices.ContainsFunc(files[r.ID], func(file tier.Info) bool { return file.Name == format.ManifestFile }) &&
		shardBytes(r.ID, func(rank int) bool { return rank < r.World }) == r.Stored &&
		!slices.ContainsFunc(r.Borrows, func(b Borrow) bool { return shardBytes(b.Save, b.Ranks.Contains) != b.Bytes })
}
