package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Draft describes a save that is whole between the job's spools and the store, and is being
// committed in the background. It is read as a checkpoint is, except that a chunk which no
// nearer source has must wait for the commit.
//
// Damage in a draft says nothing certain about the checkpoint that the save may become.
type Draft struct {
	Dir    format.DraftDir
	Stored format.Ranks // the shards that are in the store already; the others have excerpts
	// AwaitCommit gives [fault.ErrAbandoned] if the save will never commit.
	AwaitCommit func(context.Context) error
}

func (d *Draft) lacks(rank int) bool { return d != nil && !d.Stored.Contains(rank) }

// storedManifest returns a manifest that describes a shard as it is in the store.
func (f *Fetcher) storedManifest(ctx context.Context, rank int) (*format.Manifest, error) {
	if !f.Draft.lacks(rank) {
		return f.Manifest, nil
	}
	if m := f.committed.Load(); m != nil {
		return m, nil
	}
	lapsed := func(why string) error {
		return object.ReadError(f.Manifest.ID, f.Manifest.Shard(rank), fmt.Errorf("%w: %s", fault.ErrCorrupt, why))
	}
	f.warnOnce(waitingForCommit{}, "this rank needs bytes that neither its own node nor a peer has supplied, so it waits for their upload",
		"shard", rank, "peers", f.Peers != nil)
	err := f.Draft.AwaitCommit(ctx)
	if errors.Is(err, fault.ErrAbandoned) {
		return nil, lapsed("no sound copy of it could be read, and the save has been given up")
	}
	if err != nil {
		return nil, err
	}
	m, err := object.ReadManifest(ctx, f.Store, f.Manifest.Location)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(m.Shards, f.Manifest.Shards, func(a, b format.ShardRef) bool { return a.Content == b.Content }) {
		return nil, lapsed("the save has committed with other shards")
	}
	f.committed.Store(m)
	return m, nil
}

type waitingForCommit struct{}

// warnOnce logs a warning, unless one with the same key has been logged.
func (f *Fetcher) warnOnce(key any, message string, args ...any) {
	_, again := f.warned.LoadOrStore(key, true)
	if !again {
		f.Logger.Warn(message, append(args, "checkpoint", f.Manifest.ID)...)
	}
}

// excerptSource reads the small values that a draft's shard has sent ahead through the store.
type excerptSource struct {
	*Fetcher
	name  string
	index func() (*format.Index, error)
}

// excerptSource returns nil if the shard has no excerpt.
func (f *Fetcher) excerptSource(ctx context.Context, rank int) *excerptSource {
	if !f.Draft.lacks(rank) {
		return nil
	}
	s := &excerptSource{Fetcher: f, name: f.Draft.Dir.Excerpt(rank)}
	s.index = wait.Once(func() (*format.Index, error) { return object.ReadIndexAt(ctx, f.Store, s.name, f.Manifest, rank) })
	return s
}

func (s *excerptSource) read(ctx context.Context, req request, rest sources) error {
	x, err := s.index()
	if err != nil {
		return err
	}
	var here, elsewhere []int
	for _, chunk := range req.chunks {
		if x.Chunks[chunk].Codec == codec.Raw {
			here = append(here, chunk)
		} else {
			elsewhere = append(elsewhere, chunk)
		}
	}
	store := storeSource{store: s.Store, meter: s.Meter, activity: s.Activity}
	for len(here) > 0 {
		span := here[:nextSpan(x.Chunks, here)]
		delivered, err := store.readSpan(ctx, req.worker, s.name, x, span, req.to.countedIn(&s.Read.Store))
		if err != nil {
			return err
		}
		here = here[delivered:]
	}
	req.chunks = elsewhere
	return rest.read(ctx, req)
}

func (*excerptSource) close() {}
