// Package object reads the immutable objects of a store: shards, manifests, and small ones
// such as messages. Package format decodes their bytes, and this package fetches them.
//
// Its main duty is to tell damage from a failed transfer. Damage is a stored object that is
// missing or is not what was written. It gets a checkpoint marked and soon pruned, so a bad
// reply is not believed until it has come three times ([Reread]), and only then becomes a
// [Damage]. Any other error, such as a broken connection, says nothing about the object.
package object

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/tier"
)

// Parallel is how many small requests one rank has in flight.
const Parallel = 32

// ErrShort means that an object ends before the bytes that were asked for.
var ErrShort = fmt.Errorf("%w: it is cut short", fault.ErrCorrupt)

// Fill reads exactly len(p) bytes, and gives ErrShort if r ends cleanly before then.
// [io.ReadFull] would give io.ErrUnexpectedEOF, which a broken connection gives too.
func Fill(r io.Reader, p []byte) error {
	for len(p) > 0 {
		n, err := r.Read(p)
		p = p[n:]
		switch {
		case err == nil || len(p) == 0:
		case err == io.EOF: // a wrapped EOF is a broken connection
			return ErrShort
		default:
			return err
		}
	}
	return nil
}

// ReadAt fills p with the bytes of an object that start at off.
func ReadAt(ctx context.Context, store tier.Store, name string, p []byte, off int64) error {
	r, err := store.Read(ctx, name, off, int64(len(p)))
	if err != nil {
		return err
	}
	return errors.Join(Fill(r, p), r.Close())
}

// ReadAll returns a whole object. One of more than limit bytes is corrupt.
func ReadAll(ctx context.Context, store tier.Store, name string, limit int64) ([]byte, error) {
	r, err := store.Read(ctx, name, 0, -1)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err = errors.Join(err, r.Close()); err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: %s is over the limit of %d bytes", fault.ErrCorrupt, name, limit)
	}
	return data, nil
}

// List returns a whole directory, or an error: never a part of it.
func List(ctx context.Context, store tier.Store, dir string) ([]tier.Info, error) {
	var infos []tier.Info
	for info, err := range store.List(ctx, dir) {
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// WithUnfinished returns a view of a store whose listings also have the names of uploads that
// never finished, if the store keeps their parts. Removing such a name from the view that has
// listed it deletes those parts.
func WithUnfinished(store tier.Store) tier.Store {
	if keeper, ok := store.(interface{ WithUnfinished() tier.Store }); ok {
		return keeper.WithUnfinished()
	}
	return store
}

// PartSize returns the size of parts that the store wants for an object of about the given size,
// or zero if it takes any.
func PartSize(store tier.Store, total int64) int {
	if sizer, ok := store.(interface{ PartSize(total int64) int }); ok {
		return sizer.PartSize(total)
	}
	return 0
}

// AsFiles returns a view of a store as a file tool sees it, and reports whether the store is a
// directory. Any other store keeps each name as one object, and is its own view.
func AsFiles(store tier.Store) (files tier.Store, isDirectory bool) {
	if dir, ok := store.(interface{ AsFiles() tier.Store }); ok {
		return dir.AsFiles(), true
	}
	return store, false
}

// Ensure creates a small object unless one of that name exists.
func Ensure(ctx context.Context, store tier.Store, name string, data []byte) error {
	if err := store.Create(ctx, name, tier.Bytes(data)); !errors.Is(err, tier.ErrExists) {
		return err
	}
	return nil
}
