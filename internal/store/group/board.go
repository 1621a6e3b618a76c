package group

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/store/object"
)

// Board is a directory of notes: messages that any rank may post, and that nobody
// answers. Ranks that have the same thing to say give it the same name, so a board
// does not grow with the world. A Board is for one goroutine.
type Board[N any] struct {
	Group Group
	// Notes holds the notes that have been read or posted, by name.
	Notes map[string]N
	dir   string
}

// SetDir chooses the directory. The notes of another directory are forgotten.
func (b *Board[N]) SetDir(dir string) {
	if b.dir != dir {
		b.dir = dir
		b.Notes = map[string]N{}
	}
}

// Post tries once to add a note, unless one of that name is known to be there.
func (b *Board[N]) Post(ctx context.Context, name string, note N) error {
	if _, known := b.Notes[name]; known {
		return nil
	}
	if err := send(ctx, b.Group, b.dir+"/"+name, note); err != nil {
		return err
	}
	b.Notes[name] = note
	return nil
}

// Refresh reads the notes that are new. After an error, some may still be missing.
func (b *Board[N]) Refresh(ctx context.Context) error {
	infos, err := object.List(ctx, b.Group.Store, b.Group.path(b.dir))
	if err != nil {
		return err
	}
	var unread []string
	for _, info := range infos {
		if _, known := b.Notes[info.Name]; !known && !info.Dir {
			unread = append(unread, info.Name)
		}
	}
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(object.Parallel)
	for _, name := range unread {
		reads.Go(func() error {
			note, found, err := Read[N](ctx, b.Group, b.dir+"/"+name)
			if found {
				mu.Lock()
				defer mu.Unlock()
				b.Notes[name] = note
			}
			return err
		})
	}
	return reads.Wait()
}
