package pack

import (
	"context"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/pool"
)

// Arena is the memory into which states are captured, one after another. The zero value has
// none yet. It is for one caller at a time.
type Arena struct {
	mem       []byte
	interrupt func() // ends the work of Prepare, and waits for it
}

// Prepare has the arena grow in the background, to hold a state of the given [Size]. The
// first use of new memory takes several times as long as a copy does.
func (a *Arena) Prepare(size int64) {
	a.settle()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	a.interrupt = func() {
		cancel()
		<-ended
	}
	go func() {
		defer close(ended)
		a.grow(int(size))
		pool.Touch(ctx, a.mem)
	}()
}

// Free lets the memory go.
func (a *Arena) Free() {
	a.settle()
	a.mem = nil
}

// take returns memory that is the caller's until its next call.
func (a *Arena) take(size int) []byte {
	a.settle()
	a.grow(size)
	return slices.Clip(a.mem[:size])
}

func (a *Arena) settle() {
	if a.interrupt != nil {
		a.interrupt()
		a.interrupt = nil
	}
}

// grow leaves some room to spare, for padding and for a state that grows a little.
func (a *Arena) grow(size int) {
	if size > len(a.mem) {
		a.mem = nil // The collector may now have it.
		a.mem = pool.AllocHuge(size + size/64)
	}
}
