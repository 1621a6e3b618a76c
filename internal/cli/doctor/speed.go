package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"iter"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/tier"
)

// A job moves blocks of this size, several at a time.
const (
	blockSize = 4 << 20
	readers   = 8
)

// blocks yields e.Size bytes that nothing can compress, until ctx ends.
func (e *exam) blocks(ctx context.Context) iter.Seq2[tier.Part, error] {
	block := make([]byte, min(blockSize, e.Size))
	rand.Read(block)
	return func(yield func(tier.Part, error) bool) {
		for left := e.Size; left > 0; left -= blockSize {
			if err := ctx.Err(); err != nil {
				yield(tier.Part{}, err)
				return
			}
			data := block[:min(left, blockSize)]
			if !yield(tier.Part{Data: data, Done: func() { e.advance(len(data)) }}, nil) {
				return
			}
		}
	}
}

func (e *exam) upload(ctx context.Context) Check {
	blocks, start := e.blocks(ctx), time.Now()
	ctx, cancel := e.beginWrite(ctx, largeProbe)
	defer cancel()
	if err := e.Store.Create(ctx, e.name(largeProbe), blocks); err != nil {
		return e.storeFailed(err, "write")
	}
	return e.speedSince(start)
}

func (e *exam) download(ctx context.Context) Check {
	start := time.Now()
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(readers)
	for off := int64(0); off < e.Size && ctx.Err() == nil; off += blockSize {
		reads.Go(func() error {
			n := min(e.Size-off, blockSize)
			defer e.advance(int(n))
			return e.fetch(ctx, largeProbe, off, n, io.Discard)
		})
	}
	if err := reads.Wait(); err != nil {
		return e.storeFailed(err, "read")
	}
	return e.speedSince(start)
}

func (e *exam) spoolSpeed(ctx context.Context) Check {
	blocks, start := e.blocks(ctx), time.Now()
	f, err := os.CreateTemp(e.Spool, ".doctor-")
	if err != nil {
		return failed(err, otherSpool)
	}
	err = writeSynced(f, blocks)
	speed := e.speedSince(start)
	if err := errors.Join(err, f.Close(), os.Remove(f.Name())); err != nil {
		return failed(err, otherSpool)
	}
	return speed
}

func writeSynced(f *os.File, parts iter.Seq2[tier.Part, error]) error {
	for part, err := range parts {
		if err == nil {
			_, err = f.Write(part.Data)
		}
		if err != nil {
			return err
		}
		part.Release()
	}
	return f.Sync()
}
