package main

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	vocab     = len(alphabet)
	window    = 8 // how many characters the model sees
	embedding = 6
	width     = window * embedding
	hidden    = 64
	blocks    = 2
	params    = vocab*embedding + blocks*(hidden*(width+1)+width*(hidden+1)) + vocab*(width+1)
)

// model predicts a character from those before it. It joins their embeddings end to end, and
// passes them through residual blocks to a head.
type model struct {
	Embedding matrix
	Blocks    [blocks]block
	Head      linear

	// Every tensor above is a part of this buffer, so that the optimiser and the collectives
	// need to know nothing of layers. It is left out, or the weights would be saved twice.
	flat []float32 `cairn:"-"`
}

type block struct{ Up, Down linear }

type linear struct {
	Weight matrix
	Bias   []float32
}

type matrix struct {
	Rows, Columns int
	Values        []float32 `cairn:",shape=Rows*Columns"`
}

func (m matrix) row(i int) []float32 { return m.Values[i*m.Columns:][:m.Columns] }

// newModel returns a model of zeros, which also serves to hold a gradient.
func newModel() *model {
	m := &model{flat: make([]float32, params)}
	free := m.flat
	take := func(n int) []float32 {
		part := free[:n:n]
		free = free[n:]
		return part
	}
	layer := func(in, out int) linear { return linear{matrix{out, in, take(out * in)}, take(out)} }

	m.Embedding = matrix{vocab, embedding, take(vocab * embedding)}
	for i := range m.Blocks {
		m.Blocks[i] = block{Up: layer(width, hidden), Down: layer(hidden, width)}
	}
	m.Head = layer(width, vocab)
	return m
}

// randomise uses a fixed seed, since every rank must start from the same weights.
func (m *model) randomise() {
	rng := rand.New(rand.NewPCG(1, 0))
	for i := range m.flat {
		m.flat[i] = float32(rng.NormFloat64()) / 10
	}
}

// activations is what the backward pass needs from the forward pass.
type activations struct {
	stream [blocks + 1][]float32 // the input of each block, and of the head
	inner  [blocks][]float32
	chance []float32 // of each character coming next
}

// forward returns the cross-entropy of one sample, in nats.
func (m *model) forward(s sample) (loss float32, a activations) {
	for _, char := range s.before {
		a.stream[0] = append(a.stream[0], m.Embedding.row(char)...)
	}
	for i, b := range m.Blocks {
		a.inner[i] = b.Up.forward(a.stream[i])
		for j, x := range a.inner[i] {
			a.inner[i][j] = float32(math.Tanh(float64(x)))
		}
		a.stream[i+1] = b.Down.forward(a.inner[i])
		addScaled(a.stream[i+1], 1, a.stream[i])
	}
	logits := m.Head.forward(a.stream[blocks])
	total := logSumExp(logits)
	for _, x := range logits {
		a.chance = append(a.chance, float32(math.Exp(float64(x-total))))
	}
	return total - logits[s.next], a
}

// backward adds the gradient of one sample's loss to grad, and returns that loss.
func (m *model) backward(s sample, grad *model) float32 {
	loss, a := m.forward(s)
	a.chance[s.next]-- // This makes it the gradient of the logits.
	dStream := m.Head.backward(a.stream[blocks], a.chance, grad.Head)
	for i := blocks - 1; i >= 0; i-- {
		dInner := m.Blocks[i].Down.backward(a.inner[i], dStream, grad.Blocks[i].Down)
		for j, y := range a.inner[i] {
			dInner[j] *= 1 - y*y
		}
		addScaled(dStream, 1, m.Blocks[i].Up.backward(a.stream[i], dInner, grad.Blocks[i].Up))
	}
	for i, char := range s.before {
		addScaled(grad.Embedding.row(char), 1, dStream[i*embedding:])
	}
	return loss
}

func (l linear) forward(x []float32) []float32 {
	y := make([]float32, len(l.Bias))
	for i, sum := range l.Bias {
		for j, w := range l.Weight.row(i) {
			sum += w * x[j]
		}
		y[i] = sum
	}
	return y
}

// backward adds the layer's gradient to grad, and returns that of its input x.
func (l linear) backward(x, dy []float32, grad linear) []float32 {
	dx := make([]float32, len(x))
	for i, d := range dy {
		grad.Bias[i] += d
		addScaled(grad.Weight.row(i), d, x)
		addScaled(dx, d, l.Weight.row(i))
	}
	return dx
}

func addScaled(to []float32, scale float32, from []float32) {
	for i := range to {
		to[i] += scale * from[i]
	}
}

// logSumExp takes the largest value out first, so that no exponential overflows.
func logSumExp(values []float32) float32 {
	largest, sum := slices.Max(values), 0.0
	for _, x := range values {
		sum += math.Exp(float64(x - largest))
	}
	return largest + float32(math.Log(sum))
}
