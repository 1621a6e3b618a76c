package main

import (
	"math"

	"github.com/cairnckpt/cairn/shard"
)

// The model is two matrices. Tensor parallelism cuts the hidden dimension, which
// is the rows of one and the columns of the other.
const width, hidden = 5, 12

// layout is tensor × data ranks.
type layout struct{ tensor, data int }

func (l layout) world() int { return l.tensor * l.data }

// rank holds one cut of each matrix, as do the other replicas of that cut. As in
// ZeRO, the replicas share out the optimiser's state in flat slices.
type rank struct {
	layout
	cut, replica int
	params       []shard.Param
	weights      []float32 // of params, end to end
	momentum     []float32 // of the weights from start on; the last slice may be padded
	start        int
}

func newRank(l layout, n int) *rank {
	r := &rank{layout: l, cut: n % l.tensor, replica: n / l.tensor}
	first := r.cut * hidden / l.tensor
	count := (r.cut+1)*hidden/l.tensor - first
	r.params = []shard.Param{
		{Name: "up", Shape: []int{hidden, width}, Offset: []int{first, 0}, Box: []int{count, width}},
		{Name: "down", Shape: []int{width, hidden}, Offset: []int{0, first}, Box: []int{width, count}},
	}
	r.weights = make([]float32, 2*count*width)
	r.momentum = make([]float32, (len(r.weights)+l.data-1)/l.data)
	r.start = r.replica * len(r.momentum)
	return r
}

// state says where each buffer lies in the whole model. That is all that Cairn
// needs to load it into another layout.
func (r *rank) state() shard.State {
	state := shard.State{}
	for name, value := range shard.FlatState(shard.Mem(r.momentum), r.start, r.params) {
		state[name+".momentum"] = value
	}
	size := len(r.weights) / len(r.params)
	for i, p := range r.params {
		state[p.Name] = shard.Tensor(p.Shape, shard.Piece{
			Data: shard.Mem(r.weights[i*size:][:size]), Offset: p.Offset, Shape: p.Box,
			Replica: r.replica, Replicas: r.data, // stored once
		})
	}
	return state
}

// owned returns the range of the weights that this rank updates.
func (r *rank) owned() (from, to int) {
	return min(r.start, len(r.weights)), min(r.start+len(r.momentum), len(r.weights))
}

// step is gradient descent with momentum, and then an all-gather among replicas.
func step(ranks []*rank) {
	for _, r := range ranks {
		from, to := r.owned()
		for i := from; i < to; i++ {
			gradient := r.weights[i] - r.target(i)
			r.momentum[i-from] = 0.9*r.momentum[i-from] + gradient
			r.weights[i] -= 0.01 * r.momentum[i-from]
		}
		for _, peer := range ranks {
			if peer.cut == r.cut {
				copy(peer.weights[from:to], r.weights[from:to])
			}
		}
	}
}

// target stands in for data. It differs for each place in the whole model, so a
// misplaced element would show.
func (r *rank) target(i int) float32 {
	size := len(r.weights) / len(r.params)
	p, at := r.params[i/size], i%size
	row, column := p.Offset[0]+at/p.Box[1], p.Offset[1]+at%p.Box[1]
	return float32(math.Sin(float64(i/size*width*hidden + row*p.Shape[1] + column)))
}
