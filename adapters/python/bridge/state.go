package main

import (
	"io"

	"github.com/cairnckpt/cairn/shard"
)

// value describes a [shard.Value] whose bytes are in the call's buffers. An object has one piece.
type value struct {
	Name             string
	Kind             shard.Kind
	Rank             *int // whose it is, if it is not shared
	Attrs            map[string]string
	DType            shard.DType
	Shape            []int
	Pieces           []piece
	Compare, Convert bool
}

type piece struct {
	Buffer            int
	Offset, Shape     []int
	Replica, Replicas int
}

// ownRank is the value.Rank of the rank that is saving.
const ownRank = -1

// state copies no buffer.
func (c *call) state(values []value) shard.State {
	state := make(shard.State, len(values))
	for _, v := range values {
		state[v.Name] = v.over(c.buffers)
	}
	return state
}

func (v value) over(buffers [][]byte) shard.Value {
	out := shard.Value{Kind: v.Kind, Attrs: v.Attrs, Compare: v.Compare, Convert: v.Convert}
	if v.Kind == shard.KindTensor {
		out.Shape = v.Shape
		for _, p := range v.Pieces {
			data := shard.Mem(buffers[p.Buffer]).As(v.DType)
			out.Pieces = append(out.Pieces, shard.Piece{Data: data, Offset: p.Offset, Shape: p.Shape, Replica: p.Replica, Replicas: p.Replicas})
		}
	} else {
		buffer := buffers[v.Pieces[0].Buffer]
		out.Save = func(w io.Writer) error {
			_, err := w.Write(buffer)
			return err
		}
		out.Load = func(r io.Reader) error { // Python has the size from the entry.
			_, err := io.ReadFull(r, buffer)
			return err
		}
	}
	switch {
	case v.Rank == nil:
		return out
	case *v.Rank == ownRank:
		return shard.PerRank(out)
	}
	return shard.FromRank(*v.Rank, out)
}

// unsaveable returns a state that no call accepts. Saving it tells the other ranks that this one
// has failed, and keeps their counts of saves equal.
func unsaveable(why error) shard.State {
	v := shard.Scalar(new(byte))
	v.Check = func() error { return why }
	return shard.State{"state": v}
}
