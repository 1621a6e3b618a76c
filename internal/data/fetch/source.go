package fetch

import (
	"context"
	"errors"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
)

// A source is a place from which the chunks of one shard can be read. To add one,
// implement this interface in a file of its own, and put it in the list that
// [Fetcher.openShard] builds. A source is made for one shard, and keeps the reader's index
// to learn each chunk's size and checksum. The offsets there are of the spool's copy or of
// the store's, so any other source must ignore them. [cacheSource.readChunk] is a short example.
type source interface {
	// read delivers those of the request's chunks of which the source has a good copy,
	// and passes the others on by calling rest.read. Calls may run at once.
	//
	// A source hands each chunk over with [sink.deliver], which verifies it. If that
	// gives a [sinkError], read returns it at once. Any other failure only means that
	// the chunk is passed on: the store, which is last, is the one source whose
	// failure is the read's, and the one in which a bad chunk is damage.
	read(ctx context.Context, req request, rest sources) error

	// close releases what the source holds open. No read is running.
	close()
}

// A request asks for some chunks of a shard.
type request struct {
	// chunks are positions in the shard's chunk table, in ascending order. There is at
	// least one. Every copy of a shard has the same chunks in the same order, though
	// it may store them at other offsets and in other encodings.
	chunks []int
	to     sink
	worker *worker // scratch space that is this request's alone
}

// sources is a list of sources, in the order in which they are asked.
type sources []source

var errNoSource = errors.New("no source has the chunks")

// read gives a request to the first source, which passes what it lacks to the others.
func (s sources) read(ctx context.Context, req request) error {
	switch {
	case len(req.chunks) == 0:
		return nil
	case len(s) == 0:
		return errNoSource
	}
	return s[0].read(ctx, req, s[1:])
}

// openShard opens one rank's shard, and lists its sources, nearest first. The caller
// must close the reader.
func (f *Fetcher) openShard(ctx context.Context, rank int, mode cacheMode) (*shardReader, error) {
	r := &shardReader{Fetcher: f}
	storedIndex := wait.Once(func() (*format.Index, error) { return f.StoredIndex(ctx, rank) })

	// A shard that is not stored yet has an excerpt, which gives its index.
	index, excerpt := storedIndex, f.excerptSource(ctx, rank)
	if excerpt != nil {
		index = excerpt.index
	}

	// First comes the node's own disk. If the shard's file is here, that has every chunk and
	// an index too, so the store may not be asked for anything. Otherwise there may be a
	// cache of what the node's ranks have fetched.
	if spooled := f.openSpoolSource(rank); spooled != nil {
		r.index = spooled.index
		r.sources = append(r.sources, spooled)
	} else {
		x, err := index()
		if err != nil {
			return nil, err
		}
		r.index = x
		cache, err := f.openCacheSource(r.index, mode)
		if err != nil {
			return nil, err
		}
		if cache != nil {
			r.sources = append(r.sources, cache)
		}
	}

	// Peers supply only chunks. The checksums to which those are held never come from a peer.
	if f.Peers != nil {
		r.blocks = blocksOf(r.index.Chunks)
		r.sources = append(r.sources, f.peerSources(ctx, r.index)...)
	}
	if excerpt != nil {
		r.sources = append(r.sources, excerpt)
	} else if f.Peers != nil {
		r.sources = append(r.sources, relaySource{r})
	}
	r.sources = append(r.sources, &storeSource{store: f.Store, meter: f.Meter, activity: f.Activity, count: &f.Read.Store, index: storedIndex})
	return r, nil
}

// storeOnly returns a reader of the stored shard x that takes no other copy in its
// place. It holds nothing open.
func (f *Fetcher) storeOnly(x *format.Index) *shardReader {
	store := &storeSource{store: f.Store, meter: f.Meter, index: func() (*format.Index, error) { return x, nil }}
	return &shardReader{Fetcher: f, index: x, sources: sources{store}}
}
