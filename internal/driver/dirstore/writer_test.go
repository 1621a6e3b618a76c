package dirstore_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/driver/dirstore"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/tier"
)

func TestUnalignedPartsAreWrittenAligned(t *testing.T) {
	data := bytes.Repeat([]byte("0123456"), 400_000)
	var (
		mu        sync.Mutex
		unaligned []memfs.Op
	)
	s := dirstore.New(memfs.Intercept(vfs.OS{}, func(op memfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		isLast := op.Off+op.Bytes == int64(len(data))
		if op.Kind == memfs.OpWrite && (op.Mode&vfs.Uncached == 0 || op.Off%vfs.Align != 0 || op.Bytes%vfs.Align != 0 && !isLast) {
			unaligned = append(unaligned, op)
		}
		return nil
	}), t.TempDir())
	must(t, s.Create(t.Context(), "object", chunks(data, 700_001)))
	want(t, read, s, "object", string(data))
	if len(unaligned) > 0 {
		t.Errorf("these writes go through the page cache: %+v", unaligned)
	}
}

func TestWritesOverlapTheProducer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		produced := make(chan struct{})
		s := open(memfs.Intercept(memfs.New(), func(op memfs.Op) error {
			if op.Kind == memfs.OpWrite {
				<-produced // without overlap, synctest reports a deadlock
			}
			return nil
		}))
		data := bytes.Repeat([]byte("abc"), 1<<20)
		must(t, s.Create(t.Context(), "object", func(yield func(tier.Part, error) bool) {
			chunks(data, 1<<20)(yield)
			close(produced)
		}))
		want(t, read, s, "object", string(data))
	})
}

func chunks(data []byte, size int) func(func(tier.Part, error) bool) {
	return func(yield func(tier.Part, error) bool) {
		for chunk := range slices.Chunk(data, size) {
			if !yield(tier.Part{Data: chunk}, nil) {
				return
			}
		}
	}
}

// BenchmarkCreate compares Create with one plain write and fsync.
func BenchmarkCreate(b *testing.B) {
	data := bytes.Repeat([]byte{1}, 256<<20)
	dir := b.TempDir()
	s, path := dirstore.New(vfs.OS{}, dir), filepath.Join(dir, "object")
	run := func(name string, write func() error) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				must(b, write())
				b.StopTimer()
				must(b, os.Remove(path))
				b.StartTimer()
			}
		})
	}
	run("plain", func() error {
		f, err := os.Create(path)
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		return errors.Join(err, f.Sync(), f.Close())
	})
	run("aligned", func() error { return s.Create(b.Context(), "object", chunks(data, 4<<20)) })
	run("unaligned", func() error { return s.Create(b.Context(), "object", chunks(data, 4<<20-1)) })
}
