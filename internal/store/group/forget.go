package group

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Forget deletes the rounds and boards that are named for one of some series, with a number below
// the given one, as "pace-3" is for "pace". The caller must know that no rank will read them again.
//
// What a failure or a late post leaves behind goes with a later call, or with the generation.
func (g Group) Forget(ctx context.Context, below int64, series ...string) error {
	infos, err := object.List(ctx, g.Store, strings.TrimSuffix(g.path(""), "/"))
	for _, info := range infos {
		name, rest, _ := strings.Cut(info.Name, "-")
		digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
		if n, ok := format.ParseNumber(digits); !ok || n >= below || !slices.Contains(series, name) {
			continue
		}
		if info.Dir {
			err = errors.Join(err, g.empty(ctx, g.path(info.Name)))
		}
		err = errors.Join(err, g.Store.Remove(ctx, g.path(info.Name)))
	}
	return err
}

func (g Group) empty(ctx context.Context, dir string) error {
	infos, err := object.List(ctx, g.Store, dir)
	if len(infos) == 0 {
		return err
	}
	names := make([]string, len(infos))
	for i, info := range infos {
		names[i] = dir + "/" + info.Name
	}
	return errors.Join(err, g.Store.Remove(ctx, names...))
}
