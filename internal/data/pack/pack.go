// Package pack turns a rank's state into a shard that is ready to be written.
//
// [New] checks the state and lays it out as parts, one for each piece of a tensor and for each
// object. Where several ranks hold replicas of a piece, it gives each a share to write, and
// the shard carries witnesses: checksums by which the commit can compare the replicas.
//
// [State.Feed] cuts the parts into chunks. A [Feed] is a shard that is about to be written,
// with the means to read its chunks. Packages spool and upload write one a [Batch] at a time,
// which is as many chunks as fit in a buffer. A feed can also read another copy of its shard
// ([FeedFromIndex]), so a writer need not know where the bytes come from.
package pack

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Options say how to pack.
type Options struct {
	Rank, World   int
	ChunkSize     int  // the most plain bytes in a chunk
	CheckReplicas bool // compare replicas in full, and not only by samples
	// Warn, if it is set, is told what an object says that it cannot keep.
	Warn func(message string)
}

// State is a rank's state, checked and laid out. It uses the caller's tensors and streams until
// it has been written or captured. It keeps nothing else of the caller's.
type State struct {
	Options
	layout     *format.LayoutEncoder
	form       format.Form // of the part that is being added
	parts      []part
	dtypes     []shard.DType       // by part
	traits     []trait             // by part
	size       int64               // of the parts, without the streams
	sparseSize int64               // of those that are updated sparsely
	objects    []format.ObjectSize // of the objects whose size is known
	streams    []stream            // the other objects
	streamRan  bool
	frozen     []format.Chunk // as Freeze summed them

	witnesses []format.Witness
	replicas  []replica   // with CheckReplicas, the pieces that are still to be summed
	unsampled []unsampled // without it, those that are still to be sampled
}

// Repeatable reports whether the state can be written again from the start. It
// cannot once a stream has run, since that need not give the same bytes twice.
func (s *State) Repeatable() bool { return !s.streamRan }

// InMemory reports whether the state can be read without calling a device.
func (s *State) InMemory() bool {
	onDevice := func(d shard.Data) bool { _, ok := d.Bytes(); return !ok }
	return !slices.ContainsFunc(s.parts, func(p part) bool { return p.device != nil }) &&
		!slices.ContainsFunc(s.replicas, func(r replica) bool { return onDevice(r.data) }) &&
		!slices.ContainsFunc(s.unsampled, func(u unsampled) bool { return onDevice(u.data) })
}

// New checks a state and lays it out. It copies scalars, and encodes JSON and binary values, now.
func New(state shard.State, opts Options) (*State, error) {
	s := &State{
		Options: opts,
		layout:  format.NewLayoutEncoder(len(state)),
		parts:   make([]part, 0, len(state)),
		dtypes:  make([]shard.DType, 0, len(state)),
		traits:  make([]trait, 0, len(state)),
	}
	if opts.World > 1 && !opts.CheckReplicas {
		s.unsampled = make([]unsampled, 0, len(state))
	}
	var problems []error
	var v shard.Value // It would be allocated anew for each value.
	for _, name := range place.SortedNames(state) {
		v = state[name]
		if err := s.addValue(name, &v); err != nil {
			problems = append(problems, place.Invalid(name, err))
		}
	}
	s.form = format.Form{}
	if len(s.parts) > limit.ShardPieces || s.countChunks() > limit.ShardChunks {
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
	s.form = format.Form{PerRank: v.Owner != shard.Shared, Kind: v.Kind, Attrs: v.Attrs}
	p := format.Part{Name: name, Form: &s.form}
	if v.Kind != shard.KindTensor {
		return s.addObject(p, v)
	}
	// A tensor without pieces has no element type, so the layout could not declare it, and
	// nobody would notice if no rank wrote it.
	if len(v.Pieces) == 0 {
		return errors.New("it has no pieces: give it an empty one, or leave the name out on this rank")
	}
	p.Shape = v.Shape
	for i := range v.Pieces {
		r, err := place.Region(v, i)
		if err != nil {
			return err
		}
		p.Region = r
		if err := s.addPiece(p, &v.Pieces[i], v); err != nil {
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

// addPiece adds this rank's share of a piece, which is all of it unless it has replicas.
func (s *State) addPiece(p format.Part, piece *shard.Piece, v *shard.Value) error {
	p.DType = piece.Data.DType()
	// A scalar is often a cursor, which moves in the forward pass while a save borrows the tensors.
	if mem, ok := piece.Data.Bytes(); ok && len(p.Shape) == 0 {
		piece = new(*piece)
		piece.Data = shard.Mem(slices.Clone(mem)).As(p.DType)
	}
	nth, of, err := s.replicaOf(piece, p.PerRank)
	if err != nil {
		return err
	}
	skip := 0
	if of > 1 {
		key := pieceKey(p)
		turn := turnOf(nth, of, key)
		if s.CheckReplicas || v.Compare {
			s.replicas = append(s.replicas, replica{len(s.witnesses), piece.Data})
			s.witnesses = append(s.witnesses, format.Witness{Name: p.Name, Piece: key})
		} else if p.Region.Count > 0 {
			s.unsampled = append(s.unsampled, unsampled{p.Name, key, piece.Data, turn, of})
		}
		var n int
		skip, n = share(p.Region.Count, chunkElements(p.DType, s.ChunkSize), turn, of)
		p.Region = p.Region.Slice(skip, n)
	}
	s.add(p, v, partOf(piece.Data, p.DType.Size(skip), p.DType.Size(p.Region.Count)))
	return nil
}

// addObject adds a value that is not a tensor. Rank 0 writes a shared one, and the other
// ranks only declare it.
func (s *State) addObject(p format.Part, v *shard.Value) error {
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
			s.streams = append(s.streams, stream{object, int32(len(s.parts)), v.Save})
		}
		s.add(p, v, part{})
		return nil
	}

	// Equal values may have different binary forms, so those are compared only on request.
	compared := !p.PerRank && s.World > 1 && (v.Kind == shard.KindJSON || s.CheckReplicas || v.Compare)
	encoded := struct {
		bytes.Buffer
		place.Warner
	}{Warner: place.Warner{Name: p.Name, Tell: s.Warn}}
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
	s.add(p, v, part{mem: encoded.Bytes()[:object.Size]})
	return nil
}

func (s *State) add(p format.Part, v *shard.Value, held part) {
	t := trait{canonical: p.Kind == shard.KindTensor || p.Kind == shard.KindJSON, private: p.Kind != shard.KindTensor, sparse: v.SparseUpdates && p.Kind == shard.KindTensor}
	s.layout.Add(p)
	s.parts, s.dtypes, s.traits = append(s.parts, held), append(s.dtypes, p.DType), append(s.traits, t)
	s.size += int64(held.size())
	if t.sparse {
		s.sparseSize += int64(held.size())
	}
}
