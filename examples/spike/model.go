package main

import (
	"context"
	"math/rand/v2"
)

const (
	features  = 8
	batchSize = 8 // for each rank
	rate      = 0.05

	// One rank's part of one batch is in the wrong units, so the others see nothing amiss.
	poisonedBatch, poisonedRank, poison = 29, 1, 100
)

// model fits a line, as the product of a gain and some weights. As in a deep network, each
// factor scales the other's gradient, so one bad step feeds on itself until it overflows.
type model struct {
	Gain    float32
	Weights [features]float32
	Batch   int64 // the last one read
}

func newModel() *model { return &model{Gain: 1} }

// result is a loss and its gradient.
type result struct {
	loss, gain float32
	weights    [features]float32
}

// gradient works on a rank's part of the current batch.
func (m *model) gradient(rank int) (r result) {
	rng := rand.New(rand.NewPCG(uint64(m.Batch), uint64(rank)))
	for range batchSize {
		var x [features]float32
		var sum, target float32
		for i := range x {
			x[i] = float32(rng.NormFloat64())
			target += x[i] * float32(i) / features
			if m.Batch == poisonedBatch && rank == poisonedRank {
				x[i] *= poison
			}
			sum += m.Weights[i] * x[i]
		}
		miss := m.Gain*sum - target
		r.loss += miss * miss / 2 / batchSize
		r.gain += miss * sum / batchSize
		for i := range x {
			r.weights[i] += miss * m.Gain * x[i] / batchSize
		}
	}
	return r
}

func (m *model) update(r result) {
	m.Gain -= rate * r.gain
	for i, g := range r.weights {
		m.Weights[i] -= rate * g
	}
}

// group stands in for a collective library. It has a channel from each rank to each rank.
type group [world][world]chan result

func newGroup() *group {
	var g group
	for from := range world {
		for to := range world {
			g[from][to] = make(chan result, 2) // A rank is at most one step ahead of another.
		}
	}
	return &g
}

// average adds in the order of the ranks, so that all of them get the very same bits.
func (g *group) average(ctx context.Context, rank int, mine result) (mean result, err error) {
	for to := range world {
		g[rank][to] <- mine
	}
	for from := range world {
		select {
		case r := <-g[from][rank]:
			mean.loss += r.loss / world
			mean.gain += r.gain / world
			for i, w := range r.weights {
				mean.weights[i] += w / world
			}
		case <-ctx.Done():
			return result{}, context.Cause(ctx)
		}
	}
	return mean, nil
}
