package spool

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/shard"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func id(generation, seq int64) format.ID { return format.ID{Generation: generation, Seq: seq} }

// begin returns a copy of a catalog in which a new launch is forming.
func begin(cat catalog.Catalog) *catalog.Catalog {
	cat.Ancestors, cat.Rows = slices.Clone(cat.Ancestors), slices.Clone(cat.Rows)
	cat.Begin(catalog.NewLaunch("", 2))
	return &cat
}

// launch returns a copy of a catalog in which a new launch is running.
func launch(t *testing.T, before catalog.Catalog) *catalog.Catalog {
	cat := begin(before)
	must(t, cat.Start(cat.Term()))
	return cat
}

func commit(t *testing.T, cat *catalog.Catalog, id format.ID) {
	must(t, cat.Commit(cat.Term(), catalog.Row{ID: id}, nil))
}

// open returns the spool of the catalog's run, as a job on the named store sees it.
func open(disk vfs.FS, cat *catalog.Catalog, store string) *Spool {
	return Open(disk, "/spool", cat.Run, store)
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

// writeValue writes a shard of one value, in chunks of 1,000 bytes and batches of four.
func writeValue(t *testing.T, o *Owner, id format.ID, v shard.Value, retired File) error {
	state, err := pack.New(shard.State{"v": shard.PerRank(v)}, pack.Options{Rank: o.rank, World: 2, ChunkSize: 1000})
	must(t, err)
	header := format.Header{Location: format.Location{Run: o.run, ID: id}, Rank: o.rank, World: 2}
	feed, err := state.Feed(t.Context(), header, format.Labels{})
	must(t, err)
	return o.Write(t.Context(), feed, pool.New(vfs.Align, 0), retired)
}

func write(t *testing.T, o *Owner, ids ...format.ID) {
	t.Helper()
	for _, id := range ids {
		must(t, writeValue(t, o, id, shard.Slice(noise(10)), File{}))
	}
}

// read returns the plain bytes of a shard, by way of its feed.
func read(t *testing.T, s *Spool, f File) ([]byte, error) {
	sh, err := s.OpenShard(f)
	if err != nil {
		return nil, err
	}
	defer sh.Close()
	feed, err := sh.Feed()
	if err != nil {
		return nil, err
	}
	var chunks []*format.Chunk
	for i := range feed.Chunks {
		chunks = append(chunks, &feed.Chunks[i])
	}
	buf := make([]byte, feed.Info.Size)
	return buf, feed.Read(t.Context(), chunks, buf)
}

func wantContent(t *testing.T, s *Spool, f File, want []byte) {
	t.Helper()
	if got, err := read(t, s, f); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has %d bytes that are not the %d written; error %v", f.ID, len(got), len(want), err)
	}
}

// wantFiles compares files with names such as "1-2/0", which is rank 0's file of save 1-2.
func wantFiles(t *testing.T, files []File, want ...string) {
	t.Helper()
	var got []string
	for _, f := range files {
		got = append(got, fmt.Sprintf("%s/%d", f.ID, f.Rank))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the files are %v, want %v", got, want)
	}
}

func allFiles(t *testing.T, s *Spool) []File {
	dirs, err := s.list(everywhere)
	must(t, err)
	var files []File
	for _, d := range dirs {
		files = append(files, d.files...)
	}
	return files
}

// unlabelled returns the paths of a disk's files, without the labels.
func unlabelled(disk *memfs.FS) []string {
	return slices.DeleteFunc(disk.Files(), func(path string) bool { return strings.Contains(path, labelPrefix) })
}
