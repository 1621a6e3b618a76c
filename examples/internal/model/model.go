// Package model is what the examples train: a one-against-rest classifier, with
// Adam, on a seeded stream of data.
//
// Each class has one row of weights, which learns without the others. So ranks
// exchange no gradients, and the result is the same on any number of them.
package model

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cairnckpt/cairn/shard"
)

// The shape of the weights.
const (
	Classes  = 10
	Features = 64
)

const (
	batchSize    = 16
	learningRate = 0.01
	beta1, beta2 = 0.9, 0.999
	epsilon      = 1e-8
)

// Model is one rank's rows.
type Model struct {
	first                   int // the class of the first row
	weights, mean, variance []float32
	centres                 [Classes][Features]float32 // of the data
}

// New returns a rank's untrained share of the rows, which may be none.
func New(rank, world int) *Model {
	first, end := rank*Classes/world, (rank+1)*Classes/world
	n := (end - first) * Features
	m := &Model{first: first, weights: make([]float32, n), mean: make([]float32, n), variance: make([]float32, n)}
	rng := rand.New(rand.NewPCG(1, 0))
	for class := range m.centres {
		for i := range Features {
			m.centres[class][i] = float32(rng.NormFloat64()) / 2
		}
	}
	return m
}

// State tells Cairn where this rank's memory lies in the whole model. It copies
// nothing, and serves both to save and to restore.
func (m *Model) State() shard.State {
	return shard.State{
		"weights":       shard.Rows(shard.Mem(m.weights), m.first, Classes, Features),
		"adam.mean":     shard.Rows(shard.Mem(m.mean), m.first, Classes, Features),
		"adam.variance": shard.Rows(shard.Mem(m.variance), m.first, Classes, Features),
	}
}

// Train takes a step, counted from 1, and returns the loss of this rank's rows.
// The step picks the batch, so there is no position in the data to save.
func (m *Model) Train(step int64) (loss float64) {
	gradient := make([]float64, len(m.weights))
	rng := rand.New(rand.NewPCG(2, uint64(step)))
	for range batchSize {
		x, class := m.sample(rng)
		for row := range len(m.weights) / Features {
			sign := -1.0
			if m.first+row == class {
				sign = 1
			}
			margin := sign * m.score(row, x)
			loss += math.Log1p(math.Exp(-margin)) / batchSize
			slope := -sign / (1 + math.Exp(margin)) / batchSize
			for i := range x {
				gradient[row*Features+i] += slope * float64(x[i])
			}
		}
	}
	bias1, bias2 := 1-math.Pow(beta1, float64(step)), 1-math.Pow(beta2, float64(step))
	for i, g := range gradient {
		m.mean[i] = beta1*m.mean[i] + (1-beta1)*float32(g)
		m.variance[i] = beta2*m.variance[i] + (1-beta2)*float32(g*g)
		m.weights[i] -= float32(learningRate * float64(m.mean[i]) / bias1 / (math.Sqrt(float64(m.variance[i])/bias2) + epsilon))
	}
	return loss
}

// Accuracy scores a whole model, that of rank 0 of 1, on held-out data.
func (m *Model) Accuracy() float64 {
	const samples = 1000
	rng, right := rand.New(rand.NewPCG(3, 0)), 0
	for range samples {
		x, class := m.sample(rng)
		best := 0
		for row := range Classes {
			if m.score(row, x) > m.score(best, x) {
				best = row
			}
		}
		if best == class {
			right++
		}
	}
	return float64(right) / samples
}

// Digest is a hash of this rank's weights and optimiser state.
func (m *Model) Digest() string {
	data, _ := shard.Mem(slices.Concat(m.weights, m.mean, m.variance)).Bytes()
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// sample draws a point near its class's centre. The first feature is the bias.
func (m *Model) sample(rng *rand.Rand) (x []float32, class int) {
	x, class = make([]float32, Features), rng.IntN(Classes)
	for i := range x {
		x[i] = m.centres[class][i] + float32(rng.NormFloat64())
	}
	x[0] = 1
	return x, class
}

func (m *Model) score(row int, x []float32) (sum float64) {
	for i := range x {
		sum += float64(m.weights[row*Features+i]) * float64(x[i])
	}
	return sum
}
