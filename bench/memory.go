package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier/open"
)

type footprintRequest struct {
	Size         int
	SmallTensors int // if it is set, the state has so many, and Size is unused
	Store, Spool string
}

// footprint is what one process took to save, drain and restore.
type footprint struct {
	Save, Drain, Restore float64 // seconds; the restore is from the store
	State, Peak          int     // bytes
}

// beyond returns the peak memory less the state, in MiB. It includes Go's runtime.
func (f footprint) beyond() float64 {
	if f.Peak == 0 {
		return math.NaN()
	}
	return float64(f.Peak-f.State) / mib
}

// measureFootprint runs in a process of its own, with the default settings.
func measureFootprint(ctx context.Context, q footprintRequest) (f footprint, err error) {
	store, err := open.URL(ctx, q.Store)
	if err != nil {
		return f, err
	}
	defer closing(&err, store)
	m := randomModel(q.SmallTensors, smallTensor)
	if q.SmallTensors == 0 {
		m = newLlama(q.Size, 0, 1)
	}
	t, err := newTeam(ctx, checkpoint.Config{Store: store, Spool: q.Spool}, m)
	if err != nil {
		return f, err
	}
	defer closing(&err, t)
	f.State = m.size()
	if q.SmallTensors > 0 { // The trainer's own list of them, and its shard.State, are then a large part of it.
		f.State = peakResident()
	}
	f.Save, f.Drain, err = t.cycle(ctx)
	if err != nil {
		return f, err
	}
	// The job may still be tidying its spool, so that is moved out of its reach first.
	lost := q.Spool + ".lost"
	if err := errors.Join(os.Rename(q.Spool, lost), os.RemoveAll(lost)); err != nil {
		return f, err
	}
	f.Restore, err = t.restore(ctx)
	f.Peak = peakResident()
	return f, err
}

func (b *bench) footprint(ctx context.Context, name string, q footprintRequest) (footprint, error) {
	q.Spool = filepath.Join(b.dir, "spool")
	f, err := askRole[footprintRequest, footprint](ctx, memoryRole, q)
	b.record("save: "+name, "s", f.Save)
	b.record("drain: "+name, "s", f.Drain)
	b.record("restore: "+name, "s", f.Restore)
	b.record("state: "+name, "MiB", float64(f.State)/mib)
	b.record("memory beyond the state: "+name, "MiB", f.beyond())
	return f, err
}

// memory takes four times the state through the Blob server.
func (b *bench) memory(ctx context.Context) (err error) {
	r, err := newRemote(ctx, "")
	if err != nil {
		return err
	}
	defer closing(&err, r)
	f, err := b.footprint(ctx, (4 * b.size).String(), footprintRequest{Size: 4 * int(b.size), Store: r.url.String()})
	b.atMost(fmt.Sprintf("MiB beyond %v of state, on Blob", 4*b.size), f.beyond(), 256)
	return err
}

// growth takes the state, ten times as much, and the state again through a
// directory store, which needs no memory to hold them.
func (b *bench) growth(ctx context.Context) error {
	store := filepath.Join(b.dir, "store")
	var perByte [3]float64
	var beyond float64
	for i, size := range []byteCount{b.size, 10 * b.size, b.size} {
		f, err := b.footprint(ctx, size.String(), footprintRequest{Size: int(size), Store: store})
		if err := errors.Join(err, discard(store)); err != nil {
			return err
		}
		perByte[i], beyond = (f.Save+f.Drain+f.Restore)/float64(f.State), max(beyond, f.beyond())
	}
	b.atMost(fmt.Sprintf("time a byte at %v / at %v", 10*b.size, b.size), 2*perByte[1]/(perByte[0]+perByte[2]), 1.2)
	b.atMost(fmt.Sprintf("MiB beyond the state, up to %v", 10*b.size), beyond, 256)
	return nil
}
