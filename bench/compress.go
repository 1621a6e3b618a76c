package main

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
)

// compression measures stored sizes, and the codec's speed on one core.
func (b *bench) compression(ctx context.Context) error {
	m, err := b.sampleModel(ctx)
	if err != nil {
		return err
	}
	weights := slices.DeleteFunc(slices.Clone(m), func(t tensor) bool { return t.DType != shard.BF16 })
	noise := randomModel(4, int(b.size)/256&^7)
	for _, row := range []struct {
		name  string
		m     model
		bound float64
	}{{"the sample", m, 0.815}, {"its bf16 tensors", weights, 0.675}, {"random bytes", noise, 1.002}} {
		stored, err := storedSize(ctx, row.m)
		if err != nil {
			return err
		}
		b.atMost("stored / plain, "+row.name, float64(stored)/float64(row.m.size()), row.bound)
	}
	if err := b.codecSpeed(ctx, m); err != nil {
		return err
	}
	b.atLeast("encode rate / memcpy's", b.median("rate: encode")/b.median("rate: memcpy"), 0.10)
	b.atLeast("decode rate / memcpy's", b.median("rate: decode")/b.median("rate: memcpy"), 0.14)
	return nil
}

func (b *bench) sampleModel(ctx context.Context) (m model, err error) {
	if b.sample == "" {
		return newLlama(int(b.size)/16, 0, 1), nil
	}
	files, err := safetensors.Open(b.sample)
	if err != nil {
		return nil, err
	}
	defer closing(&err, files)
	for _, e := range files.Entries() {
		m = append(m, tensor{Name: e.Name, DType: e.DType, whole: e.Shape, data: make([]byte, e.Size)})
	}
	if m.size() == 0 {
		return nil, errors.New("the sample has no bytes of tensors")
	}
	return m, files.Load(ctx, m.replicated())
}

// storedSize counts every object of a run that has the model as its checkpoint.
func storedSize(ctx context.Context, m model) (int, error) {
	store := memstore.New()
	run, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{Transfer: checkpoint.Transfer{Compression: checkpoint.CompressOn}})
	if err == nil {
		_, err = run.Import(ctx, m.replicated(), checkpoint.ImportOptions{})
	}
	return storeSize(store), err
}

func storeSize(store *memstore.Store) (n int) {
	for _, name := range store.Names() {
		data, _ := store.Get(name)
		n += len(data)
	}
	return n
}

// codecSpeed repeats the sample until it is too large for the CPU's caches, as
// a real state is.
func (b *bench) codecSpeed(ctx context.Context, m model) error {
	type chunk struct {
		kind                codec.Kind
		id                  codec.ID
		plain, stored, back []byte
	}
	var chunks []*chunk
	size := 0
	for ; size < int(b.size)/4; size += m.size() {
		for _, t := range m {
			for plain := range slices.Chunk(t.data, format.MaxChunk) {
				chunks = append(chunks, &chunk{upload.KindOf(t.DType), 0, bytes.Clone(plain), bytes.Clone(plain), make([]byte, len(plain))})
			}
		}
	}
	pass := func(name string, do func(*chunk) error) error {
		seconds, err := timed(func() (err error) {
			for _, c := range chunks {
				err = errors.Join(err, do(c))
			}
			return err
		})
		b.record("rate: "+name, "GB/s", float64(size)/seconds/1e9)
		return err
	}
	var encoder codec.Encoder
	var decoder codec.Decoder
	return b.interleave(ctx, 1, func(context.Context) error {
		err := errors.Join(
			pass("memcpy", func(c *chunk) error { copy(c.back, c.plain); return nil }),
			pass("encode", func(c *chunk) error {
				var n int
				n, c.id = encoder.Encode(c.stored[:len(c.plain)], c.plain, c.kind)
				if c.id == codec.Raw {
					copy(c.stored, c.plain)
				}
				c.stored = c.stored[:n]
				return nil
			}),
		)
		for _, c := range chunks {
			clear(c.back)
		}
		err = errors.Join(err, pass("decode", func(c *chunk) error { return decoder.Decode(c.back, c.stored, c.id) }))
		if slices.ContainsFunc(chunks, func(c *chunk) bool { return !bytes.Equal(c.back, c.plain) }) {
			err = errors.Join(err, errors.New("a chunk did not survive the codec"))
		}
		return err
	})
}

// fineTune keeps 50 checkpoints of a frozen model and an adapter that is 1% of
// the bytes. Compression is off, so that any space saved is saved by borrowing.
func (b *bench) fineTune(ctx context.Context) (err error) {
	const saves = 50
	frozen := newLlama(int(b.size)/4, 0, 1)
	adapter := randomModel(32, frozen.size()/99/32&^7)
	store := memstore.New()
	t, err := newTeam(ctx, checkpoint.Config{Store: store, Transfer: checkpoint.Transfer{Compression: checkpoint.CompressOff}}, adapter)
	if err != nil {
		return err
	}
	defer closing(&err, t)
	maps.Copy(t.states[0], frozen.state())

	var one int
	var sent, most int64
	for save := range saves {
		if _, _, err := t.cycle(ctx); err != nil {
			return err
		}
		before := sent
		sent = t.jobs[0].Stats().UploadedBytes
		if save == 0 {
			one = storeSize(store)
		} else {
			most = max(most, sent-before)
		}
	}
	b.atMost("largest later upload / the state", float64(most)/float64(frozen.size()+adapter.size()), 0.02)
	b.atMost("50 checkpoints / one", float64(storeSize(store))/float64(one), 1.6)
	return nil
}
