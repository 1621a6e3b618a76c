package fetch

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

const (
	chunkSize  = smallChunk // so that each chunk is read straight to its place
	chunkCount = 4
)

var errBroken = errors.New("the connection broke")

// fixture is a stored checkpoint of one tensor in one shard, and a node with an empty spool.
// The chunks are not compressed, so chunk i starts at i*chunkSize in the shard.
type fixture struct {
	*testing.T
	weights []byte
	save    format.Location
	store   *memstore.Store
	disk    *memfs.FS
	spool   *spool.Spool

	// download, if set, stands before each read of chunks from the store.
	download func() error
	// garble, if set, may change the reply to each of those reads.
	garble func(reply []byte)

	meter    *object.Meter // counts the bytes of chunks that are downloaded
	requests atomic.Int64  // reads of the stored shard, for chunks or for its index
	log      bytes.Buffer
}

func newFixture(t *testing.T) *fixture {
	x := &fixture{T: t, weights: noise(1), store: memstore.New(), disk: memfs.New(), meter: object.NewMeter(0)}
	x.save.ID = format.ID{Generation: 1, Seq: 1}
	x.spool = spool.Open(x.disk, "/spool", x.save.Run, "store")

	feed := x.feed(x.weights)
	uploader := upload.New(upload.Config{Store: x.store, Meter: object.NewMeter(0), BlockSize: chunkSize, CPUs: 1, Compression: upload.Off})
	x.must(uploader.Upload(t.Context(), feed, nil))
	stored, _ := x.store.Get(x.save.Shard(0))
	placement := &format.Placement{Shape: []int{len(x.weights)}}
	placement.Add(0, region.Whole(placement.Shape))
	manifest, err := (&format.Manifest{
		Location:   x.save,
		Shards:     []format.ShardRef{{Size: int64(len(stored)), Content: feed.Content()}},
		Entries:    []shard.Entry{{Name: "w", Kind: shard.KindTensor, DType: shard.U8}},
		Placements: []*format.Placement{placement},
	}).Encode()
	x.must(err)
	x.store.Put(x.save.Path(format.ManifestFile), manifest)

	t.Cleanup(func() {
		if n := x.disk.OpenFiles(); n > 0 {
			t.Errorf("%d files were left open", n)
		}
	})
	return x
}

func noise(seed byte) []byte {
	data := make([]byte, chunkCount*chunkSize)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func (x *fixture) must(err error) {
	x.Helper()
	if err != nil {
		x.Fatal(err)
	}
}

func (x *fixture) feed(weights []byte) *pack.Feed {
	state, err := pack.New(shard.State{"w": shard.Slice(weights)}, pack.Options{World: 1, ChunkSize: chunkSize})
	x.must(err)
	feed, err := state.Feed(x.Context(), format.Header{Location: x.save, World: 1}, format.Labels{})
	x.must(err)
	return feed
}

// writeToSpool has a new launch leave a shard with the checkpoint's id in the spool.
func (x *fixture) writeToSpool(weights []byte) {
	owner := x.spool.Own(&catalog.Catalog{Launch: catalog.NewLaunch("", 1)}, 0)
	x.must(owner.Write(x.Context(), x.feed(weights), pool.New(chunkSize, 0), spool.File{}))
}

// flipped returns a copy of a file with one bit changed in each of the given chunks.
func (x *fixture) flipped(file []byte, chunks ...int) []byte {
	file = bytes.Clone(file)
	for _, chunk := range chunks {
		at := bytes.Index(file, x.weights[chunk*chunkSize:][:chunkSize])
		if at < 0 {
			x.Fatalf("chunk %d is not in the file", chunk)
		}
		file[at] ^= 1
	}
	return file
}

// corruptDisk spoils chunks of the one file on the node's disk.
func (x *fixture) corruptDisk(chunks ...int) {
	path := x.disk.Files()[0]
	file, err := x.disk.ReadFile(path)
	x.must(err)
	x.must(x.disk.WriteFile(path, x.flipped(file, chunks...)))
}

func (x *fixture) corruptStore(chunks ...int) {
	file, _ := x.store.Get(x.save.Shard(0))
	x.store.Put(x.save.Shard(0), x.flipped(file, chunks...))
}

// open returns a Fetcher for rank 0 of a world. With more than one rank, the tensor is shared.
func (x *fixture) open(world int) *Fetcher {
	forChunks := func(op memstore.Op) bool { return op.Bytes >= chunkSize }
	store := memstore.Tamper(x.store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		if op.Name == x.save.Shard(0) {
			x.requests.Add(1)
		}
		if x.download != nil && forChunks(op) {
			if err := x.download(); err != nil {
				return err
			}
		}
		return do(ctx)
	}, func(op memstore.Op, reply []byte) {
		if x.garble != nil && forChunks(op) {
			x.garble(reply)
		}
	})
	logger := slog.New(slog.NewTextHandler(&x.log, nil))
	f, err := Open(x.Context(), Config{Store: store, Spool: x.spool, Meter: x.meter, Logger: logger, World: world}, x.save)
	x.must(err)
	return f
}

// load restores the tensor, and checks it unless there is an error.
func (x *fixture) load(f *Fetcher) error {
	got := make([]byte, len(x.weights))
	err := f.Load(x.Context(), shard.State{"w": shard.Slice(got)})
	if err == nil && !bytes.Equal(got, x.weights) {
		x.Error("other bytes were loaded than were saved")
	}
	return err
}

func (x *fixture) prefetch() error {
	return x.open(1).Prefetch(x.Context(), func(int) bool { return true }, func(int) {})
}

// wantDownloaded checks how many chunks have been asked of the store so far.
func (x *fixture) wantDownloaded(chunks int64) {
	x.Helper()
	if got := x.meter.Total(); got != chunks*chunkSize {
		x.Errorf("%g chunks were downloaded, want %d", float64(got)/chunkSize, chunks)
	}
}

func (x *fixture) wantWarnings(n int) {
	x.Helper()
	if got := strings.Count(x.log.String(), "level=WARN"); got != n {
		x.Errorf("%d warnings, want %d:\n%s", got, n, &x.log)
	}
}
