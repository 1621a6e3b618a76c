package catalog

// A directory keeps a catalog as the directory catalog.record, and an object store keeps it as
// the object catalog. A tool such as rclone or rsync knows nothing of that. It carries one form
// to a store that uses the other, or leaves several versions side by side. A catalog that the
// store itself does not see is a stray.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// The files of a record in a directory, as package dirstore names them.
const (
	headPrefix    = "head-"
	versionPrefix = "v-"
	reserveFile   = "reserve"
)

type stray struct {
	*Catalog
	data    []byte
	version string // within catalog.record; empty for the object
}

func checksum(data []byte) string { return fmt.Sprintf("%x", format.Checksum(data)) }

// findStrays returns the strays that can be decoded, in the order in which they were written as
// far as that is known. Broken says that the store cannot produce its own catalog.
func findStrays(ctx context.Context, store tier.Store, broken bool) ([]stray, error) {
	files, isDirectory := object.AsFiles(store)
	var versions []string
	if broken || !isDirectory {
		var err error
		if versions, err = listHeads(ctx, files); err != nil {
			return nil, err
		}
	}
	if isDirectory {
		versions = append(versions, "")
	}
	var strays []stray
	for _, version := range versions {
		s, err := confirmLost(func() (stray, error) { return readStray(ctx, files, version) })
		switch {
		case err == nil:
			strays = append(strays, s)
		case !errors.Is(err, tier.ErrNotFound) && !errors.Is(err, fault.ErrLostCatalog) && !errors.Is(err, fault.ErrCorrupt):
			return nil, fmt.Errorf("read a catalog that was copied to %s: %w", store, err)
		}
	}
	return strays, nil
}

// listHeads returns the versions that have a head in catalog.record, oldest first.
func listHeads(ctx context.Context, files tier.Store) (versions []string, err error) {
	infos, err := object.List(ctx, files, format.CatalogDir)
	for _, head := range infos {
		version, isHead := strings.CutPrefix(head.Name, headPrefix)
		holdsIt := func(file tier.Info) bool { return file.Name == versionPrefix+version && file.Size <= limit.Catalog }
		if isHead && version != "" && slices.ContainsFunc(infos, holdsIt) {
			versions = append(versions, version)
		}
	}
	// A version is a count of swaps and then a suffix of fixed length.
	slices.SortFunc(versions, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return versions, err
}

func readStray(ctx context.Context, files tier.Store, version string) (s stray, err error) {
	name := format.CatalogName
	if version != "" {
		name = format.CatalogDir + "/" + versionPrefix + version
	}
	s.version = version
	s.data, err = object.ReadAll(ctx, files, name, limit.Catalog)
	if err == nil {
		s.Catalog, err = decode(s.data)
	}
	return s, err
}

// compareProgress orders two catalogs of one run by how far they have come. It gives 0 for two
// that differ only in their marks, or in what has been pruned.
func compareProgress(a, b *Catalog) int {
	return cmp.Or(cmp.Compare(a.Generation, b.Generation), a.Floor.Compare(b.Floor), a.SalvageFloor().Compare(b.SalvageFloor()))
}

// supersedes reports whether c is known to have all that a stray has to say.
func (c *Catalog) supersedes(s stray) bool {
	if c.Adopted == checksum(s.data) || !forked(c, s.Catalog) && compareProgress(c, s.Catalog) > 0 {
		return true
	}
	own, err := c.encode()
	return err == nil && bytes.Equal(own, s.data)
}

func severalCatalogs(store tier.Store) error {
	return lost(fmt.Sprintf("%s has more than one, as it does when one copy of a store is copied over another. "+
		"A repair takes the newest, with its pins and tags", store))
}

// loadStray returns the one stray of a store that has no catalog of its own, or else a record
// with no catalog.
func loadStray(ctx context.Context, store tier.Store) (record, error) {
	strays, err := findStrays(ctx, store, false)
	switch {
	case err != nil || len(strays) == 0:
		return record{}, err
	case len(strays) > 1:
		return record{}, severalCatalogs(store)
	}
	s := strays[0]
	s.markStray()
	// It may be one that was superseded long ago, by a catalog that has since been lost.
	_, err = confirmLost(func() (progress, error) {
		reached, err := findProgress(ctx, store, s.Catalog)
		return reached, cmp.Or(err, reached.check(s.Catalog))
	})
	return record{catalog: s.Catalog, data: s.data}, err
}

// IsStray reports whether a file tool brought the catalog from another kind of store, and
// nothing has changed it here. The first change makes it the store's own.
func (c *Catalog) IsStray() bool { return c.stray }

// LoadSole is like [Load], but gives [fault.ErrLostCatalog] if a stray may be newer than the
// store's own catalog. It takes one more request.
func LoadSole(ctx context.Context, store tier.Store) (*Catalog, error) {
	c, err := Load(ctx, store)
	if err != nil || c.Generation == 0 || c.stray {
		return c, err
	}
	strays, err := findStrays(ctx, store, false)
	switch {
	case errors.Is(err, tier.ErrDenied), errors.Is(err, tier.ErrArchived): // Reading a run needs no right to list.
	case err != nil:
		return nil, err
	case slices.ContainsFunc(strays, func(s stray) bool { return !c.supersedes(s) }):
		return nil, severalCatalogs(store)
	}
	return c, nil
}

// adopt makes a stray the store's own catalog, in place of the one at the given version, if any.
func adopt(ctx context.Context, store tier.Store, s stray, version tier.Version) error {
	s.markAdopted(checksum(s.data))
	data, err := s.encode()
	if err == nil {
		_, err = store.Swap(ctx, format.CatalogName, version, data)
	}
	if err == nil {
		_ = RemoveStrays(ctx, store) // If this one stays, it is known by its checksum.
	}
	return err
}

// RemoveStrays deletes the catalogs that are in the other kind of store's form.
func RemoveStrays(ctx context.Context, store tier.Store) error {
	files, isDirectory := object.AsFiles(store)
	if !isDirectory {
		return clearRecordDir(ctx, store, "")
	}
	strays, err := findStrays(ctx, store, false)
	if err != nil || len(strays) == 0 { // A file of that name may be somebody else's.
		return err
	}
	return files.Remove(ctx, format.CatalogName)
}

// clearRecordDir removes all versions but one from catalog.record, or the whole directory if
// keep is empty.
func clearRecordDir(ctx context.Context, store tier.Store, keep string) error {
	files, _ := object.AsFiles(store)
	infos, err := object.List(ctx, files, format.CatalogDir)
	var names []string
	for _, info := range infos {
		ours := strings.HasPrefix(info.Name, headPrefix) || strings.HasPrefix(info.Name, versionPrefix) || info.Name == reserveFile
		if ours && (keep == "" || info.Name != headPrefix+keep && info.Name != versionPrefix+keep) {
			names = append(names, format.CatalogDir+"/"+info.Name)
		}
	}
	if err == nil && len(names) > 0 {
		err = files.Remove(ctx, names...)
	}
	if err != nil || keep != "" {
		return err
	}
	return files.Remove(ctx, format.CatalogDir)
}
