package fetch

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
)

// cacheMode says how much a read depends on the node's cache.
type cacheMode uint8

const (
	// cacheIfPresent uses a shard's cache file if there is one, and makes none.
	cacheIfPresent cacheMode = iota
	// cacheIfPossible makes the file. A chunk that cannot be cached is delivered all the
	// same, and the node's other ranks download it for themselves.
	cacheIfPossible
	// cacheOrFail makes the file, and fails the read if a chunk cannot be cached.
	cacheOrFail
)

// cacheSource reads the chunks that ranks of this node have downloaded. It also adds to
// them: a chunk that other ranks want too is cached on its way from a later source, so
// that the node downloads it once.
type cacheSource struct {
	cache *spool.Cache
	table []format.Chunk
	mode  cacheMode
	count *atomic.Int64
}

// openCacheSource opens the cache of the stored shard x. It returns nil if there is none
// and the mode can do without.
func (f *Fetcher) openCacheSource(x *format.Index, mode cacheMode) (*cacheSource, error) {
	if f.Spool == nil {
		return nil, nil
	}
	cache, err := f.Spool.OpenCache(x, mode != cacheIfPresent)
	switch {
	case err == nil:
		return &cacheSource{cache: cache, table: x.Chunks, mode: mode, count: &f.Read.Spool}, nil
	case mode == cacheOrFail:
		return nil, err
	}
	return nil, nil
}

func (s *cacheSource) read(ctx context.Context, req request, rest sources) (err error) {
	req.chunks, err = s.readCached(req)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(req.chunks, req.to.isShared) {
		return rest.read(ctx, req)
	}

	// Another rank may be downloading these chunks now. Wait for it, and look again.
	release := s.cache.Claim(ctx, req.chunks[0], req.chunks[len(req.chunks)-1])
	defer release()
	req.chunks, err = s.readCached(req)
	if err != nil {
		return err
	}
	req.to = s.filling(req.to)
	return rest.read(ctx, req)
}

// readCached delivers the chunks that the cache has, and returns the others. The cache is
// never synced, so a chunk that fails its checksum is an ordinary miss.
func (s *cacheSource) readCached(req request) (missing []int, err error) {
	has := s.cache.Has(req.chunks[0], req.chunks[len(req.chunks)-1])
	for _, chunk := range req.chunks {
		if !has(chunk) {
			missing = append(missing, chunk)
			continue
		}
		err := s.readChunk(req, chunk)
		if isSinkError(err) {
			return nil, err
		}
		if err != nil {
			missing = append(missing, chunk)
		}
	}
	return missing, nil
}

func (s *cacheSource) readChunk(req request, chunk int) error {
	c := &s.table[chunk]
	plain, inPlace := req.worker.bufferFor(req.to, chunk, c)
	if err := s.cache.Read(chunk, plain); err != nil {
		return err
	}
	return req.to.countedIn(s.count).deliver(chunk, c, plain, inPlace)
}

// filling returns a sink that caches each shared chunk, and then gives it to the sink to.
func (s *cacheSource) filling(to sink) sink {
	filling := to
	filling.put = func(chunk int, plain []byte, inPlace bool) error {
		if to.shared(chunk) {
			err := s.cache.Write(chunk, plain)
			if err != nil && s.mode == cacheOrFail {
				return err
			}
		}
		return to.put(chunk, plain, inPlace)
	}
	return filling
}

func (s *cacheSource) close() { s.cache.Close() }
