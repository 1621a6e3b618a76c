package main

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/layers"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
)

func network(scope *model.Scope, x *graph.Node) *graph.Node {
	x = graph.Tanh(layers.DenseWithBias(scope.In("hidden"), x, 32))
	x = layers.DropoutStatic(scope, x, 0.1)
	return layers.DenseWithBias(scope.In("output"), x, 1)
}

// dataset is an endless stream of points on a surface. Its position is the state
// of its generator.
type dataset struct{ source *rand.PCG }

func newDataset() dataset { return dataset{rand.NewPCG(1, 2)} }

func (dataset) Name() string { return "surface" }

func (d dataset) Iter() iter.Seq2[train.Batch, error] {
	const size = 64
	rng := rand.New(d.source)
	return func(yield func(train.Batch, error) bool) {
		for {
			var inputs, labels []float32
			for range size {
				a, b := rng.NormFloat64(), rng.NormFloat64()
				inputs, labels = append(inputs, float32(a), float32(b)), append(labels, float32(math.Sin(a)+a*b))
			}
			batch := train.Batch{
				Inputs: []*tensors.Tensor{tensors.FromFlatDataAndDimensions(inputs, size, 2)},
				Labels: []*tensors.Tensor{tensors.FromFlatDataAndDimensions(labels, size, 1)},
			}
			if !yield(batch, nil) {
				return
			}
		}
	}
}

func reportLoss(loop *train.Loop, metrics []*tensors.Tensor) error {
	if step := loop.LoopStep + 1; step == 1 || step%250 == 0 {
		fmt.Printf("step %d loss %.4f\n", step, metrics[0].Value())
	}
	return nil
}

// digest hashes the weights, the optimiser's state and the generator's.
func digest(store *model.Store) ([]byte, error) {
	hash := sha256.New()
	byPath := func(a, b *model.Variable) int { return strings.Compare(a.Path(), b.Path()) }
	for _, v := range slices.SortedFunc(store.IterVariables(), byPath) {
		if strings.HasPrefix(v.Path(), "/metrics/") {
			continue
		}
		tensor, err := v.Value()
		if err == nil {
			err = tensor.ConstBytes(func(data []byte) { hash.Write(data) })
		}
		if err != nil {
			return nil, err
		}
	}
	return hash.Sum(nil)[:16], nil
}
