package main

import (
	"math"
	"testing"
)

func TestTheGradientMatchesFiniteDifferences(t *testing.T) {
	m, grad, s := newModel(), newModel(), corpus(1, 1)[0]
	m.randomise()
	m.backward(s, grad)
	// The stride is shorter than any tensor, so each of them is checked.
	for i := 0; i < params; i += 13 {
		const h = 0.01
		weight := m.flat[i]
		m.flat[i] = weight + h
		above, _ := m.forward(s)
		m.flat[i] = weight - h
		below, _ := m.forward(s)
		m.flat[i] = weight
		if got, want := float64(grad.flat[i]), float64(above-below)/(2*h); math.Abs(got-want) > 1e-4+math.Abs(want)/100 {
			t.Errorf("weight %d has the gradient %v, want %v", i, got, want)
		}
	}
}

func TestTheLossFalls(t *testing.T) {
	rank, heldOut := newTrainer(options{rate: 0.01}, 0, 1), corpus(2, 100)
	before := rank.state.Model.meanLoss(heldOut)
	for range 150 {
		_, err := rank.learn(&group{world: 1})
		must(t, err)
	}
	if after := rank.state.Model.meanLoss(heldOut); !(after < before/2) {
		t.Errorf("the held-out loss went from %v to %v", before, after)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
