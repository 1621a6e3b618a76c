package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// shardQuery names a shard of the run, and for the request "read" a range of its file.
type shardQuery struct {
	Save format.ID `json:"save"`
	Rank int       `json:"rank"`
	// Content tells the shard from one of the same id that a copy of the run has made. If it
	// is zero, the shard is one of this launch: the answering rank's own, or its copy of a ward's.
	Content format.Sum `json:"content,omitzero"`
	Offset  int64      `json:"offset,omitempty"`
	Length  int64      `json:"length,omitempty"`
}

// ServeShards has a mesh answer requests for the shards in a rank's spool.
func ServeShards(m *Mesh, owner *spool.Owner) {
	const piece, memory = 512 << 10, 8 << 20
	buffers := pool.New(piece, memory)
	open := func(q shardQuery) (*spool.Shard, error) {
		if q.Content == (format.Sum{}) {
			return owner.OpenShard(owner.FileOf(q.Save, q.Rank))
		}
		return owner.FindShard(q.Save, q.Rank, q.Content)
	}
	Handle(m, "size", func(_ context.Context, reply *Reply, q shardQuery) error {
		sh, err := open(q)
		if err != nil {
			return err
		}
		defer sh.Close()
		return json.NewEncoder(reply).Encode(sh.Size)
	})
	Handle(m, "read", func(ctx context.Context, reply *Reply, q shardQuery) error {
		sh, err := open(q)
		if err != nil {
			return err
		}
		defer sh.Close()
		if q.Offset < 0 || q.Length < 0 || q.Length > sh.Size-q.Offset {
			return fmt.Errorf("%w: the shard has %d bytes", ErrBadRequest, sh.Size)
		}
		reply.Header().Set("Content-Length", strconv.FormatInt(q.Length, 10))
		err = sh.CopyTo(ctx, reply, buffers, q.Offset, q.Length)
		reply.Header().Del("Content-Length") // An error that is sent in its place has another length.
		return err
	})
}

// Shard is a shard in a peer's spool. Its index has passed its checksums, and its chunks have
// not been verified.
type Shard struct {
	*format.Index
	mesh   *Mesh
	holder int
	query  shardQuery
}

// OpenShard reads the index of a shard that another rank holds. If content is zero, the shard
// is of a save of this launch, and is the holder's own or its ward's.
func (m *Mesh) OpenShard(ctx context.Context, holder int, save format.ID, rank int, content format.Sum) (*Shard, error) {
	s := &Shard{mesh: m, holder: holder, query: shardQuery{Save: save, Rank: rank, Content: content}}
	body, err := m.Stream(ctx, holder, "size", s.query)
	if err != nil {
		return nil, err
	}
	var size uint64
	err = errors.Join(json.NewDecoder(io.LimitReader(body, 32)).Decode(&size), body.Close())
	if err != nil {
		return nil, err
	}
	r, err := object.OpenShard("its file", format.Location{Run: m.run, ID: save}, rank, int64(min(size, 1<<62)),
		func(p []byte, off int64) error { return s.ReadAt(ctx, p, off) })
	if err != nil {
		return nil, err
	}
	if content != (format.Sum{}) && r.Content != content {
		return nil, errors.New("its file is another shard than was asked for")
	}
	s.Index, err = r.Index()
	return s, err
}

// Section returns a range of the shard's file. The caller must close it.
func (s *Shard) Section(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	q := s.query
	q.Offset, q.Length = off, n
	return s.mesh.Stream(ctx, s.holder, "read", q)
}

// ReadAt fills p from the shard's file.
func (s *Shard) ReadAt(ctx context.Context, p []byte, off int64) error {
	body, err := s.Section(ctx, off, int64(len(p)))
	if err != nil {
		return err
	}
	return errors.Join(object.Fill(body, p), body.Close())
}
