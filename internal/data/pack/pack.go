// Package pack turns a rank's state into a shard: a layout, and a stream of
// checksummed chunks in batches. It also decides which replica writes what.
package pack

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Options say how to pack.
type Options struct {
	Rank, World   int
	ChunkSize     int
	CheckReplicas bool
}

// State is a checked state, ready to write. It reads the caller's tensors and
// streams until it is written or captured, and nothing else of theirs.
type State struct {
	Options
	layout    *format.LayoutEncoder
	parts     []part
	dtypes    []shard.DType // by part
	canonical []bool        // by part: whether equal values always have equal bytes
	chunks    int
	objects   []format.ObjectSize // of all but streams
	streams   []Stream
	witnesses []format.Witness
	replicas  []replica
	unsampled []unsampled
	size      int64
	spent     bool // a stream has been run
}

// Repeatable reports whether the state can be written again from the start. It
// cannot once a stream has run, since that need not give the same bytes twice.
func (s *State) Repeatable() bool { return !s.spent }

// InMemory reports whether the state can be read without calling a device.
func (s *State) InMemory() bool {
	onDevice := func(d shard.Data) bool { _, ok := d.Bytes(); return !ok }
	return !slices.ContainsFunc(s.parts, func(p part) bool { return onDevice(p.data) }) &&
		!slices.ContainsFunc(s.replicas, func(r replica) bool { return onDevice(r.data) }) &&
		!slices.ContainsFunc(s.unsampled, func(u unsampled) bool { return onDevice(u.data) })
}

// part is the bytes that this rank writes of one part.
type part struct {
	data      shard.Data
	off, size int
}

// replica is a piece of which a witness is still to be taken.
type replica struct {
	witness int
	data    shard.Data
}

// New checks a state and lays it out. It encodes JSON and binary values now.
func New(state shard.State, opts Options) (*State, error) {
	s := &State{
		Options: opts,
		layout:  format.NewLayoutEncoder(len(state)),
		parts:   make([]part, 0, len(state)),
		dtypes:  make([]shard.DType, 0, len(state)),
	}
	if opts.World > 1 && !opts.CheckReplicas {
		s.unsampled = make([]unsampled, 0, len(state))
	}
	var problems []error
	for _, name := range place.SortedNames(state) {
		v := state[name]
		if err := s.addValue(name, &v); err != nil {
			problems = append(problems, place.Invalid(name, err))
		}
	}
	if len(s.parts) > limit.ShardPieces || s.chunks > limit.ShardChunks {
		problems = append(problems, fmt.Errorf("%w: a rank is limited to %d pieces and %d chunks", shard.ErrInvalid, limit.ShardPieces, limit.ShardChunks))
	}
	if err := place.Problems(problems); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *State) addValue(name string, v *shard.Value) error {
	if err := place.CheckValue(name, v); err != nil {
		return err
	}
	if v.Owner != shard.Shared && v.Owner != shard.Self && v.Owner != shard.Rank(s.Rank) {
		return errors.New("it is another rank's: save it with shard.PerRank")
	}
	if MapSize(v.Attrs) > limit.Attrs {
		return fmt.Errorf("its attributes are over the limit of %d bytes", limit.Attrs)
	}
	p := format.Part{Name: name, PerRank: v.Owner != shard.Shared, Kind: v.Kind, Attrs: v.Attrs}
	if v.Kind != shard.KindTensor {
		return s.addObject(&p, v)
	}
	if len(v.Pieces) == 0 { // with no type it could not be declared, and might go missing unnoticed
		return errors.New("it has no pieces: give it an empty one, or leave the name out on this rank")
	}
	p.Shape = v.Shape
	for i := range v.Pieces {
		var err error
		if p.Region, err = place.Region(v, i); err != nil {
			return err
		}
		if err := s.addPiece(&p, &v.Pieces[i]); err != nil {
			return err
		}
	}
	return nil
}

// MapSize bounds the encoded size of attributes or metadata.
func MapSize(m map[string]string) int {
	size := 0
	for key, value := range m {
		size += len(key) + len(value) + 2
	}
	return size
}

func (s *State) addPiece(p *format.Part, piece *shard.Piece) error {
	p.DType = piece.Data.DType()
	nth, of := piece.Replica, max(piece.Replicas, 1)
	switch {
	case piece.Replicas == shard.AllRanks && p.PerRank:
		nth = 0
	case piece.Replicas == shard.AllRanks:
		nth, of = s.Rank, s.World
	case piece.Replicas < 0 || nth < 0 || nth >= of || of > s.World || of > 1 && p.PerRank:
		return fmt.Errorf("a piece cannot be replica %d of %d here, on %d ranks", piece.Replica, piece.Replicas, s.World)
	}
	skip := 0
	if of > 1 {
		key := pieceKey(p)
		turn := turnOf(nth, of, key)
		if s.CheckReplicas {
			s.replicas = append(s.replicas, replica{len(s.witnesses), piece.Data})
			s.witnesses = append(s.witnesses, format.Witness{Name: p.Name, Piece: key})
		} else if p.Region.Count > 0 {
			s.unsampled = append(s.unsampled, unsampled{p.Name, key, piece.Data, turn, of})
		}
		var n int
		skip, n = share(p.Region.Count, s.chunkElements(p.DType), turn, of)
		p.Region = p.Region.Slice(skip, n)
	}
	s.add(p, part{piece.Data, p.DType.Size(skip), p.DType.Size(p.Region.Count)})
	return nil
}

// pieceKey is the same on every replica of a piece.
func pieceKey(p *format.Part) format.Sum {
	l := format.NewLayoutEncoder(2)
	l.Add(&format.Part{Name: p.Name, Shape: p.Shape, Region: p.Region})
	return format.Checksum(l.Bytes())
}

// turnOf orders the replicas of a piece, starting from one that its key picks,
// so that the load is level without the ranks comparing their lists.
func turnOf(nth, of int, key format.Sum) int {
	return (nth + int(xxh3.Hash(key[:])%uint64(of))) % of
}

// share returns the elements of a piece that one of its replicas writes. Each
// takes, in its turn, an even number of whole chunks.
func share(count, chunk, turn, of int) (skip, n int) {
	chunks := (count + chunk - 1) / chunk
	start := func(turn int) int { return min((turn*(chunks/of)+min(turn, chunks%of))*chunk, count) }
	if skip = start(turn); skip == count {
		return 0, 0
	}
	return skip, start(turn+1) - skip
}

// chunkElements is a multiple of 8, so that packed types split on a byte.
func (s *State) chunkElements(dtype shard.DType) int { return max(dtype.Len(s.ChunkSize)&^7, 8) }

func (s *State) chunkSize(dtype shard.DType) int {
	if dtype == "" {
		return s.ChunkSize
	}
	return dtype.Size(s.chunkElements(dtype))
}

func (s *State) addObject(p *format.Part, v *shard.Value) error {
	if v.Save == nil {
		return errors.New("it has nothing to save")
	}
	writes := p.PerRank || s.Rank == 0
	if writes {
		p.Region = region.Region{Count: 1}
	}
	object := format.ObjectSize{Name: p.Name, PerRank: p.PerRank}
	if v.Kind == shard.KindStream {
		if writes {
			s.streams = append(s.streams, Stream{object, int32(len(s.parts)), v.Save})
		}
		s.add(p, part{})
		return nil
	}

	// A binary form need not be canonical, so it is compared only on request.
	compared := !p.PerRank && s.World > 1 && (v.Kind == shard.KindJSON || s.CheckReplicas)
	var encoded bytes.Buffer
	if writes || compared {
		if err := v.Save(&encoded); err != nil {
			return err
		}
	}
	if compared {
		s.witnesses = append(s.witnesses, format.Witness{Name: p.Name, Sum: format.Checksum(encoded.Bytes())})
	}
	if writes {
		object.Size = encoded.Len()
		s.objects = append(s.objects, object)
	}
	s.add(p, part{shard.Mem(encoded.Bytes()), 0, object.Size})
	return nil
}

func (s *State) add(p *format.Part, held part) {
	s.layout.Add(p)
	s.parts, s.dtypes = append(s.parts, held), append(s.dtypes, p.DType)
	s.canonical = append(s.canonical, p.Kind == shard.KindTensor || p.Kind == shard.KindJSON)
	if held.size > 0 {
		s.chunks += (held.size-1)/s.chunkSize(p.DType) + 1
		s.size += int64(held.size)
	}
}
