package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/shard"
)

// tensor is the rows of a tensor that one rank holds.
type tensor struct {
	Name  string      `json:"name"`
	DType shard.DType `json:"dtype"`
	Shape []int       `json:"shape"` // of these rows

	whole []int
	first int
	data  []byte
}

// model is one rank's training state.
type model []tensor

type parameter struct {
	name  string
	shape []int
}

// bytesPerParameter is a bf16 weight, its fp32 master and two Adam moments.
const bytesPerParameter = 2 + 3*4

// llamaShapes returns a model with the proportions of a Llama 3 layer, as wide
// as allows four layers. Its vocabulary takes up what is left of the size.
func llamaShapes(size int) []parameter {
	count, hidden := size/bytesPerParameter, 4096
	perLayer := func() int { return 13*hidden*hidden + 2*hidden }
	for hidden > 4 && 4*perLayer() > count*7/8 {
		hidden /= 2
	}
	layers := count * 7 / 8 / perLayer()
	vocabulary := (count - layers*perLayer()) / (2 * hidden)
	list := []parameter{{"embed", []int{vocabulary, hidden}}, {"head", []int{vocabulary, hidden}}}
	for i := range layers {
		kv, wide := hidden/4, hidden*7/2
		for _, p := range []parameter{
			{"q", []int{hidden, hidden}}, {"k", []int{kv, hidden}}, {"v", []int{kv, hidden}}, {"o", []int{hidden, hidden}},
			{"gate", []int{wide, hidden}}, {"up", []int{wide, hidden}}, {"down", []int{hidden, wide}},
			{"attention_norm", []int{hidden}}, {"mlp_norm", []int{hidden}},
		} {
			list = append(list, parameter{fmt.Sprintf("layer%d.%s", i, p.name), p.shape})
		}
	}
	return list
}

// newLlama returns one rank's rows of about size bytes of weights and Adam state.
func newLlama(size, rank, world int) model {
	shapes := llamaShapes(size)
	m := make(model, 4*len(shapes))
	normal := normalQuantiles()
	parallel(len(shapes), func(i int) {
		p := shapes[i]
		first, end := p.shape[0]*rank/world, p.shape[0]*(rank+1)/world
		rows, count := slices.Concat([]int{end - first}, p.shape[1:]), 1
		for _, n := range rows {
			count *= n
		}
		t := m[4*i:][:4]
		for j, part := range []string{"weight", "master", "exp_avg", "exp_avg_sq"} {
			t[j] = tensor{Name: p.name + "." + part, DType: shard.F32, Shape: rows, whole: p.shape, first: first}
			if j == 0 {
				t[j].DType = shard.BF16
			}
			t[j].data = make([]byte, t[j].DType.Size(count))
		}
		fillAdam(t[0].data, t[1].data, t[2].data, t[3].data, normal, rand.NewPCG(uint64(i), uint64(rank)))
	})
	return m
}

func normalQuantiles() *[1 << 12]float32 {
	var q [1 << 12]float32
	for i := range q {
		q[i] = float32(math.Sqrt2 * math.Erfinv((2*float64(i)+1)/float64(len(q))-1))
	}
	return &q
}

// fillAdam draws normal weights, and moments whose scale varies from row to row
// as gradients do. The low bits of every mantissa are noise.
func fillAdam(weight, master, m, v []byte, normal *[1 << 12]float32, source *rand.PCG) {
	var gradient float32
	for i := range len(weight) / 2 {
		bits, noise := source.Uint64(), source.Uint64()
		draw := func(nth int) float32 { return normal[bits>>(12*nth)%(1<<12)] }
		blur := func(nth int, x float32) uint32 { return math.Float32bits(x) ^ uint32(noise>>(16*nth))&0xffff }
		if i%1024 == 0 {
			gradient = 1e-4 * float32(math.Exp(0.5*float64(draw(3))))
		}
		w, rms := blur(0, 0.02*draw(0)), gradient*(1+0.2*draw(2))
		binary.LittleEndian.PutUint16(weight[2*i:], uint16((w+0x8000)>>16))
		binary.LittleEndian.PutUint32(master[4*i:], w)
		binary.LittleEndian.PutUint32(m[4*i:], blur(1, 0.25*rms*draw(1)))
		binary.LittleEndian.PutUint32(v[4*i:], blur(2, rms*rms))
	}
}

// step stands for training: it redraws the low mantissa bits of every value, so
// that no chunk is as it was and the distribution stays.
func (m model) step() { m.flip(rand.Uint64()) }

// flip is a step that the seed decides, and that a second call undoes.
func (m model) flip(seed uint64) {
	parallel(len(m), func(i int) {
		mask := uint64(0x0000ffff_0000ffff)
		if m[i].DType == shard.BF16 {
			mask = 0x000f000f_000f000f
		}
		noise := rand.NewPCG(seed, uint64(i)).Uint64()
		for data := m[i].data; len(data) >= 8; data = data[8:] {
			noise += 0x9e3779b97f4a7c15
			binary.LittleEndian.PutUint64(data, binary.LittleEndian.Uint64(data)^(noise^noise>>29)&mask)
		}
	})
}

func (m model) digest() uint64 {
	var sum atomic.Uint64
	parallel(len(m), func(i int) { sum.Add(xxh3.HashSeed(m[i].data, uint64(i))) })
	return sum.Load()
}

func (m model) size() (n int) {
	for i := range m {
		n += len(m[i].data)
	}
	return n
}

func (m model) state() shard.State {
	state := make(shard.State, len(m))
	for _, t := range m {
		state[t.Name] = shard.Rows(shard.Mem(t.data).As(t.DType), t.first, t.whole...)
	}
	return state
}

// replicated is state for a model that is whole on every rank.
func (m model) replicated() shard.State {
	state := make(shard.State, len(m))
	for _, t := range m {
		state[t.Name] = shard.Replicated(shard.Mem(t.data).As(t.DType), t.whole...)
	}
	return state
}

// randomModel returns count float32 tensors of size bytes of noise each. None is NaN, at which
// a drain would stop scanning a tensor, and record its name.
func randomModel(count, size int) model {
	m := make(model, count)
	source := rand.NewChaCha8([32]byte{})
	for i := range m {
		shape := []int{shard.F32.Len(size)}
		m[i] = tensor{Name: fmt.Sprintf("layer%d.expert%d.weight", i/256, i%256), DType: shard.F32, Shape: shape, whole: shape, data: make([]byte, size)}
		_, _ = source.Read(m[i].data) // it never fails
		for x := range slices.Chunk(m[i].data, 4) {
			if x[3]&0x7f == 0x7f {
				x[3]--
			}
		}
	}
	return m
}

// parallel calls do for 0 to n-1, on every core.
func parallel(n int, do func(i int)) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	wg.Wait()
}
