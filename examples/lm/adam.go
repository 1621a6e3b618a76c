package main

import "math"

// adam is one rank's share of the optimiser, as in ZeRO stage 1. It has the moments of one
// range of the flat weights. The tags say where that range lies, which is all that Cairn
// needs to cut the moments anew for another number of ranks.
type adam struct {
	Steps          int
	First, Total   int
	Mean, Variance []float32 `cairn:",shape=Total,sharded=First"`
}

func newAdam(rank, world int) adam {
	first, end := share(params, rank, world)
	return adam{First: first, Total: params, Mean: make([]float32, end-first), Variance: make([]float32, end-first)}
}

// update changes only this rank's range of the weights.
func (a *adam) update(weights, gradient []float32, rate float64) {
	const beta1, beta2, epsilon = 0.9, 0.999, 1e-8
	a.Steps++
	bias1, bias2 := 1-math.Pow(beta1, float64(a.Steps)), 1-math.Pow(beta2, float64(a.Steps))
	for i := range a.Mean {
		g := gradient[a.First+i]
		a.Mean[i] = beta1*a.Mean[i] + (1-beta1)*g
		a.Variance[i] = beta2*a.Variance[i] + (1-beta2)*g*g
		weights[a.First+i] -= float32(rate * float64(a.Mean[i]) / bias1 / (math.Sqrt(float64(a.Variance[i])/bias2) + epsilon))
	}
}

// share returns a rank's range of n things. The sizes of the ranges differ by one at most.
func share(n, rank, world int) (first, end int) { return rank * n / world, (rank + 1) * n / world }
