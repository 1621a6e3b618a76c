package pack

import (
	"context"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// pieceKey identifies a piece. Every rank that has a replica of it gets the same key.
func pieceKey(p format.Part) format.Sum {
	l := format.NewLayoutEncoder(2)
	l.Add(format.Part{Name: p.Name, Form: &format.Form{Shape: p.Shape, Region: p.Region}})
	return format.Checksum(l.Bytes())
}

// replicaOf returns which replica of a piece this rank has, and of how many.
func (o Options) replicaOf(piece *shard.Piece, perRank bool) (nth, of int, err error) {
	nth, of = piece.Replica, max(piece.Replicas, 1)
	switch {
	case piece.Replicas == shard.AllRanks && perRank:
		return 0, 1, nil
	case piece.Replicas == shard.AllRanks:
		return o.Rank, o.World, nil
	case piece.Replicas < 0 || nth < 0 || nth >= of || of > o.World || of > 1 && perRank:
		return 0, 0, fmt.Errorf("a piece cannot be replica %d of %d here, on %d ranks", piece.Replica, piece.Replicas, o.World)
	}
	return nth, of, nil
}

// turnOf returns the place of the nth replica of a piece in the order in which they take their
// shares. The key picks who goes first, which levels the load over many small pieces without
// any message between the ranks.
func turnOf(nth, of int, key format.Sum) int {
	return (nth + int(xxh3.Hash(key[:])%uint64(of))) % of
}

// share returns the elements of a piece that the replica with the given turn writes. The
// chunks, of so many elements each, are dealt out as evenly as they can be, and the first
// turns get the extra ones.
func share(count, chunk, turn, of int) (skip, n int) {
	chunks := (count + chunk - 1) / chunk
	start := func(turn int) int { return min((turn*(chunks/of)+min(turn, chunks%of))*chunk, count) }
	skip = start(turn)
	if skip == count {
		return 0, 0
	}
	return skip, start(turn+1) - skip
}

// replica is a replicated piece that is still to be summed in full.
type replica struct {
	witness int // where in State.witnesses the sum goes
	data    shard.Data
}

// takeWitnesses reads the caller's replicated pieces and completes the witnesses, unless that
// has been done.
func (s *State) takeWitnesses(ctx context.Context) error {
	if err := s.takeSamples(ctx); err != nil {
		return err
	}
	err := inParallel(ctx, len(s.replicas), func(i int) (err error) {
		r := s.replicas[i]
		s.witnesses[r.witness].Sum, err = checksumOf(r.data, s.ChunkSize)
		return err
	})
	if err != nil {
		return err
	}
	s.replicas = nil
	return nil
}

// checksumOf sums all of a buffer. It reads a device in steps of the given size.
func checksumOf(data shard.Data, step int) (format.Sum, error) {
	if mem, ok := data.Bytes(); ok {
		return format.Checksum(mem), nil
	}
	h, buf := xxh3.New(), make([]byte, min(data.Size(), step))
	for at := 0; at < data.Size(); at += len(buf) {
		buf = buf[:min(len(buf), data.Size()-at)]
		if err := copyOut(data, buf, at); err != nil {
			return format.Sum{}, err
		}
		_, _ = h.Write(buf) // a hash never fails
	}
	return h.Sum128().Bytes(), nil
}
