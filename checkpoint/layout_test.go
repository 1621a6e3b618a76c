package checkpoint_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about saving state in one layout and loading it into another.

// array is a whole tensor in plain memory: the reference for resharding.
type array struct {
	dtype shard.DType
	shape []int
	data  []byte
}

func volume(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

func randomArray(rng *rand.Rand) array {
	dtypes := []shard.DType{shard.U8, shard.BF16, shard.F32, shard.F64, shard.C128, shard.F8E4M3, shard.Bool}
	a := array{dtype: dtypes[rng.IntN(len(dtypes))], shape: make([]int, rng.IntN(5))}
	for d := range a.shape {
		a.shape[d] = rng.IntN(2 + 48/len(a.shape)/len(a.shape) + 200*(2/(1+len(a.shape))))
	}
	a.data = make([]byte, a.dtype.Size(volume(a.shape)))
	for i := range a.data {
		a.data[i] = byte(rng.Uint32())
	}
	return a
}

// cut is a piece without its data.
type cut struct {
	offset, shape []int
	skip, count   int
}

func (a array) extract(c cut) []byte {
	out := []byte{}
	for i := c.skip; i < c.skip+c.count; i++ {
		at, stride, rest := 0, 1, i
		for d := range slices.Backward(a.shape) {
			at += (c.offset[d] + rest%c.shape[d]) * stride
			rest, stride = rest/c.shape[d], stride*a.shape[d]
		}
		out = append(out, a.data[a.dtype.Size(at):a.dtype.Size(at+1)]...)
	}
	return out
}

// split cuts a box into uneven boxes and flat ranges, some of them empty.
func split(rng *rand.Rand, offset, shape []int, depth int) []cut {
	if n := volume(shape); depth == 0 || len(shape) == 0 || rng.IntN(5) == 0 {
		at := []int{n, rng.IntN(n + 1)}[rng.IntN(2)]
		return []cut{{offset, shape, 0, at}, {offset, shape, at, n - at}}
	}
	d := rng.IntN(len(shape))
	low, high, from := slices.Clone(shape), slices.Clone(shape), slices.Clone(offset)
	low[d] = rng.IntN(shape[d] + 1)
	high[d], from[d] = shape[d]-low[d], offset[d]+low[d]
	return append(split(rng, offset, low, depth-1), split(rng, from, high, depth-1)...)
}

// device is memory that Cairn may not address.
type device []byte

func (d device) WriteAt(p []byte, off int64) (int, error) { return copy(d[off:], p), nil }

// deal lays arrays out over a world. Its check fails unless every buffer holds
// its part of them; with blank, they start out otherwise.
func deal(rng *rand.Rand, arrays []array, world int, blank bool) (states []shard.State, check func() bool) {
	var got, want [][]byte
	for range world {
		states = append(states, shard.State{})
	}
	for i, a := range arrays {
		name := fmt.Sprint("t", i)
		for _, c := range split(rng, make([]int, len(a.shape)), a.shape, rng.IntN(4)) {
			holders := rng.Perm(world)[:1+rng.IntN(2)*rng.IntN(world)]
			for replica, rank := range holders {
				buf := a.extract(c)
				if got, want = append(got, buf), append(want, a.extract(c)); blank {
					copy(buf, bytes.Repeat([]byte{0xAA}, len(buf)))
				}
				data := shard.Mem(buf).As(a.dtype)
				if rng.IntN(4) == 0 {
					data = shard.Device(a.dtype, len(buf), bytes.NewReader(buf), device(buf))
				}
				states[rank][name] = shard.Tensor(a.shape, append(states[rank][name].Pieces, shard.Piece{
					Data: data, Offset: c.offset, Shape: c.shape, Flat: c.count != volume(c.shape) || c.skip > 0, Skip: c.skip,
					Replica: replica, Replicas: len(holders),
				})...)
			}
		}
	}
	return states, func() bool { return slices.EqualFunc(got, want, bytes.Equal) }
}

func TestAnyLayoutLoadsIntoAnyOther(t *testing.T) {
	for seed := range uint64(120) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			onSite(t, func(s *site) {
				rng := rand.New(rand.NewPCG(seed, 0))
				arrays := []array{randomArray(rng), randomArray(rng), randomArray(rng)}
				// No setting may change the result.
				s.config.CheckReplicas = rng.IntN(2) == 0
				s.config.Transfer.Compression = []checkpoint.Compression{checkpoint.CompressOff, checkpoint.CompressOn}[rng.IntN(8)/7]
				s.disks = slices.Repeat(s.disks[:2], 4)
				for step := range int64(3) {
					s.config.Spool = []string{testSpool, testSpool, ""}[rng.IntN(3)]
					chunk, mode := 128+rng.IntN(800), checkpoint.Mode(rng.IntN(3))
					m := s.launch(1+rng.IntN(6), func(c *checkpoint.Config) { c.SetSeams(s.disks[c.Rank], chunk, testBlock) })
					states, restored := deal(rng, arrays, len(m.jobs), step > 0)
					s.ok(m.each(func(job *checkpoint.Job) error {
						_, _, err := job.Restore(s.ctx, states[job.Rank()])
						return err
					})...)
					if !restored() {
						s.Fatalf("launch %d restored other bytes", step)
					}
					s.ok(m.each(func(job *checkpoint.Job) error {
						return second(job.SaveWith(s.ctx, step, states[job.Rank()], checkpoint.SaveOptions{Mode: mode}))
					})...)
					m.close()
				}
				if last := s.list()[2]; last.Bytes != int64(len(arrays[0].data)+len(arrays[1].data)+len(arrays[2].data)) {
					s.Errorf("%d bytes were saved, so replicas are stored more than once", last.Bytes)
				}
			})
		})
	}
}

func TestOddShapesAndNamesRoundTrip(t *testing.T) {
	onSite(t, func(s *site) {
		names := []string{"a/b", "a", "../../escape", "", "#rng state", "名前", "\x00\xff\n", strings.Repeat("n", 4096)}
		six, scalar, packed := []int16{1, 2, 3, 4, 5, 6}, math.Copysign(0, -1), bytes.Repeat([]byte{1, 2, 3}, 300)
		s.ok(s.launch(5).saveStates(func(rank int) shard.State {
			if rank == 4 {
				return nil
			}
			state := shard.State{
				"six":    shard.Rows(shard.Mem(six[min(2*rank, 6):min(2*rank+2, 6)]), min(2*rank, 6), 6),
				"scalar": shard.Tensor(nil, shard.Piece{Data: shard.Mem([]float64{scalar}), Replica: rank, Replicas: 4}),
				"empty":  shard.Replicated(shard.Mem([]float32{}), 3, 0).WithAttr("trainable", "false"),
				"packed": shard.Rows(shard.Mem(packed[225*rank:][:225]).As(shard.F6E2M3), 75*rank, 300, 4),
			}
			for i, name := range names {
				state[name] = shard.JSON(&i)
			}
			return state
		})...)

		gotSix, tied, gotScalar, gotPacked, numbers := make([]int16, 6), make([]int16, 6), 1.0, make([]byte, 900), make([]int, len(names))
		state := shard.State{
			"six":    shard.Tensor([]int{6}, shard.Piece{Data: shard.Mem(gotSix)}, shard.Piece{Data: shard.Mem(tied)}),
			"scalar": shard.Scalar(&gotScalar), "empty": shard.Replicated(shard.Mem([]float32{}), 3, 0),
			"packed": shard.Replicated(shard.Mem(gotPacked).As(shard.F6E2M3), 300, 4),
		}
		for i, name := range names {
			state[name] = shard.JSON(&numbers[i])
		}
		snapshot := s.open(checkpoint.Latest())
		s.ok(snapshot.Load(s.ctx, state))
		if !slices.Equal(gotSix, six) || !slices.Equal(tied, six) || !math.Signbit(gotScalar) || !bytes.Equal(gotPacked, packed) ||
			!slices.Equal(numbers, []int{0, 1, 2, 3, 4, 5, 6, 7}) {
			s.Errorf("got %v %v %v %v", gotSix, tied, gotScalar, numbers)
		}
		entries := snapshot.Entries()
		if e := entries[slices.IndexFunc(entries, func(e shard.Entry) bool { return e.Name == "empty" })]; e.Attrs["trainable"] != "false" {
			s.Errorf("the entry is %+v", e)
		}
		s.is(second(s.run().Import(s.ctx, shard.State{names[7] + "n": shard.JSON(new(1))}, checkpoint.ImportOptions{})), shard.ErrInvalid, "limit")
	})
}

func TestEveryNameOfATiedWeightRestores(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.Compression = checkpoint.CompressOn
		want := slices.Repeat([]float32{1, 2, 3}, 2000)
		s.ok(s.launch(1).saveStates(func(int) shard.State { return shard.State{"embed": shard.Slice(want), "head": shard.Slice(want)} })...)
		shared, apart := make([]float32, len(want)), make([]float32, len(want))
		s.ok(s.open(checkpoint.Latest()).Load(s.ctx, shard.State{"embed": shard.Slice(shared), "head": shard.Slice(shared)}))
		s.ok(s.open(checkpoint.Latest()).Load(s.ctx, shard.State{"head": shard.Slice(apart)}))
		if !slices.Equal(shared, want) || !slices.Equal(apart, want) {
			s.Error("a tied weight was left unloaded")
		}
	})
}

func TestPerRankValues(t *testing.T) {
	onSite(t, func(s *site) {
		stream := func(rank int) []byte { return bytes.Repeat([]byte{byte(rank), 1, 2}, 9000*rank) }
		ragged := func(rank int) []int8 { return slices.Repeat([]int8{int8(rank)}, rank) }
		s.ok(s.launch(3).saveStates(func(rank int) shard.State {
			return shard.State{
				"rng":    shard.PerRank(shard.Binary(rand.NewPCG(uint64(rank), 0))),
				"ragged": shard.PerRank(shard.Slice(ragged(rank))),
				"replay": shard.PerRank(shard.Stream(func(w io.Writer) error { return second(w.Write(stream(rank))) }, nil)),
			}
		})...)
		load := func(ctx context.Context, from shard.Source, rank int, own func(shard.Value) shard.Value) error {
			var rng rand.PCG
			var replay bytes.Buffer
			tensor := make([]int8, rank)
			err := from.Load(ctx, shard.State{
				"rng": own(shard.Binary(&rng)), "ragged": own(shard.Slice(tensor)),
				"replay": own(shard.Stream(nil, func(r io.Reader) error { return second(replay.ReadFrom(r)) })),
			})
			if err == nil && (rng != *rand.NewPCG(uint64(rank), 0) || !bytes.Equal(replay.Bytes(), stream(rank)) || !slices.Equal(tensor, ragged(rank))) {
				s.Errorf("these are not the values of rank %d", rank)
			}
			return err
		}
		restore := func(world int, own func(rank int) (int, func(shard.Value) shard.Value)) []error {
			return s.launch(world).each(func(job *checkpoint.Job) error {
				_, _, err := job.RestoreFunc(s.ctx, func(ctx context.Context, snapshot *checkpoint.Snapshot) error {
					rank, wrap := own(job.Rank())
					return load(ctx, snapshot, rank, wrap)
				})
				return err
			})
		}
		self := func(rank int) (int, func(shard.Value) shard.Value) { return rank, shard.PerRank }
		s.ok(restore(3, self)...)
		s.all(restore(2, self), shard.ErrMismatch, "FromRank")
		s.loseDisks()
		s.ok(restore(2, func(rank int) (int, func(shard.Value) shard.Value) {
			return 2 - rank, func(v shard.Value) shard.Value { return shard.FromRank(2-rank, v) }
		})...)
		if e := s.open(checkpoint.Latest()).Entries()[5]; e.Name != "replay" || e.Owner != shard.Rank(2) || e.Size != len(stream(2)) {
			s.Errorf("the entry is %+v", e)
		}
	})
}

func TestAllMismatchesAreReportedBeforeAnyBufferIsTouched(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1)
		good, wide := make([]float32, modelRows*modelCols), make([]float64, modelRows*modelCols)
		state := shard.State{
			"frozen.a": shard.Replicated(shard.Mem(good), modelRows, modelCols),
			"frozen.b": shard.Replicated(shard.Mem(good), modelCols, modelRows),
			"trained":  shard.Replicated(shard.Mem(wide), modelRows, modelCols),
			"new":      shard.Slice(good),
		}
		s.is(s.open(checkpoint.Latest()).Load(s.ctx, state), shard.ErrMismatch,
			`"frozen.b": saved as F32[12 100], asked for as F32[100 12]`, `"trained": saved as F32[12 100], asked for as F64[12 100]`, `"new"`)
		if slices.Max(good) != 0 {
			s.Error("a buffer was touched")
		}
		s.ok(s.open(checkpoint.Latest()).Load(s.ctx, shard.State{"trained": shard.Converted(state["trained"])}))
		s.ok(s.open(checkpoint.Latest()).Load(s.ctx, shard.State{"trained": state["frozen.a"]}))
		if good[700] == 0 || wide[700] != float64(good[700]) {
			s.Errorf("%v was converted to %v", good[700], wide[700])
		}
	})
}

func TestOnlyOverlappingChunksAreRead(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(3, 1)
		snapshot := s.open(checkpoint.Latest())
		var reads []memstore.Op
		s.watch(func(op memstore.Op) {
			if op.Kind == memstore.OpRead {
				reads = append(reads, op)
			}
		})
		corner := shard.Piece{Data: shard.Mem(make([]float32, 4)), Offset: []int{4, 0}, Shape: []int{1, 4}}
		s.ok(snapshot.Load(s.ctx, shard.State{"trained": shard.Tensor([]int{modelRows, modelCols}, corner)}))
		if len(reads) != 2 || !strings.HasSuffix(reads[0].Name, "rank-1.shard") || reads[1].Bytes != testChunk {
			s.Errorf("read %+v, want one index and one chunk", reads)
		}
	})
}

func TestTensorsThatDifferDoNotLoadIntoOneBuffer(t *testing.T) {
	const n = 1000
	for name, layout := range map[string]struct {
		shift   int // of the head within the buffer
		convert bool
	}{"tied": {}, "overlapping": {shift: 333}, "converted": {shift: 1, convert: true}} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				want := make([]float32, n+layout.shift)
				for i := range want {
					want[i] = float32(i + 1)
				}
				got, wide := make([]float32, len(want)), make([]float64, len(want))
				state := shard.State{"embed": shard.Slice(got[:n]), "head": shard.Slice(got[layout.shift:])}
				if layout.convert {
					state = shard.State{"embed": shard.Converted(shard.Slice(wide[:n])), "head": shard.Converted(shard.Slice(wide[layout.shift:]))}
				}
				job, head := s.launch(1).jobs[0], slices.Clone(want[layout.shift:])
				saved := shard.State{"embed": shard.Slice(want[:n]), "head": shard.Slice(head)}

				s.ok(second(job.Save(s.ctx, 1, saved)))
				_, _, err := job.Restore(s.ctx, state)
				s.ok(err)
				if !slices.Equal(got, want) && !slices.EqualFunc(wide, want, func(a float64, b float32) bool { return a == float64(b) }) {
					s.Error("tensors that are equal were not loaded")
				}

				head[n/2]++
				s.ok(second(job.Save(s.ctx, 2, saved)))
				_, _, err = job.Restore(s.ctx, state)
				s.is(err, shard.ErrMismatch, `"embed" and "head"`)
				if status := s.list()[1].Status; status != checkpoint.StatusOK {
					s.Errorf("the checkpoint is %s", status)
				}
			})
		})
	}
}
