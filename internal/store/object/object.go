// Package object has the small operations on a store that every mechanism
// needs. They keep a failed transfer apart from an object that is too short.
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

// Fill reads exactly len(p) bytes. Only a clean end of r is ErrShort.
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

// ReadAt fills p from an object.
func ReadAt(ctx context.Context, store tier.Store, name string, p []byte, off int64) error {
	r, err := store.Read(ctx, name, off, int64(len(p)))
	if err != nil {
		return err
	}
	return errors.Join(Fill(r, p), r.Close())
}

// ReadAll returns an object of at most limit bytes.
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

// Ensure creates a small object unless one of that name exists.
func Ensure(ctx context.Context, store tier.Store, name string, data []byte) error {
	if err := store.Create(ctx, name, tier.Bytes(data)); !errors.Is(err, tier.ErrExists) {
		return err
	}
	return nil
}
