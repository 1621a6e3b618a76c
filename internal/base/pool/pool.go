// Package pool lends buffers under a fixed memory budget.
package pool

import (
	"context"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// Pool lends a bounded number of buffers, and allocates them only when needed.
type Pool struct {
	size  int
	alloc func(int) []byte
	slots chan struct{}
	idle  chan []byte
}

// New returns a pool of buffers of the given size that together fit the budget.
// There are at least three, so that a pipeline can always move.
func New(size, budget int) *Pool {
	n := min(max(budget/size, 3), 256)
	return &Pool{size: size, alloc: Alloc, slots: make(chan struct{}, n), idle: make(chan []byte, n)}
}

// HugePage is the least size that [AllocHuge] treats specially.
const HugePage = 2 << 20

// NewHuge is New for buffers that a disk reads or writes: see [AllocHuge].
func NewHuge(size, budget int) *Pool {
	p := New(size, budget)
	p.alloc = AllocHuge
	return p
}

// Size returns the size of each buffer.
func (p *Pool) Size() int { return p.size }

// Get waits for a buffer. Its contents are arbitrary.
func (p *Pool) Get(ctx context.Context) ([]byte, error) {
	if err := p.Reserve(ctx); err != nil {
		return nil, err
	}
	return p.Take(), nil
}

// Reserve waits for the right to Take a buffer. Put gives it up.
func (p *Pool) Reserve(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case p.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Take returns the buffer that Reserve set aside.
func (p *Pool) Take() []byte {
	select {
	case buf := <-p.idle:
		return buf
	default:
		return p.alloc(p.size)
	}
}

// Put takes back a buffer, or a reservation if buf is nil.
func (p *Pool) Put(buf []byte) {
	if buf != nil {
		p.idle <- buf[:p.size]
	}
	<-p.slots
}

// Alloc returns n bytes whose capacity is rounded up to [vfs.Align]. Go puts
// large allocations on a page boundary, so they suit direct I/O.
func Alloc(n int) []byte { return make([]byte, n, AlignUp(n)) }

// AlignUp rounds n up to a multiple of [vfs.Align].
func AlignUp(n int) int { return (n + vfs.Align - 1) &^ (vfs.Align - 1) }

// Grow returns buf with length n, or a new buffer if it is too small.
func Grow(buf []byte, n int) []byte {
	if cap(buf) < n {
		return Alloc(n)
	}
	return buf[:n]
}
