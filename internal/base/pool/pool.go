// Package pool bounds the memory that saves and restores use for buffers.
//
// A [Pool] hands out buffers of one size, and makes the next caller wait while all are
// in use. So a pipeline whose last stage is slow holds its first stage back, and uses
// no more memory for a large state than for a small one. The buffers are aligned for
// direct I/O, as are those that [Alloc] and [AllocHuge] return.
package pool

import (
	"context"
)

// Pool has a bounded number of buffers, and allocates each only when it is first
// needed. It is safe for concurrent use.
type Pool struct {
	size  int
	alloc func(int) []byte
	slots chan struct{} // has an element for each buffer that is reserved or in use
	idle  chan []byte   // buffers that have been allocated and are not in use
}

// New returns a pool of buffers of the given size that together fit the budget.
// There are at most 256, and at least three even if they exceed the budget, so that
// a pipeline can always move.
func New(size, budget int) *Pool {
	n := min(max(budget/size, 3), 256)
	return &Pool{size: size, alloc: Alloc, slots: make(chan struct{}, n), idle: make(chan []byte, n)}
}

// NewHuge is [New] for buffers that a disk reads or writes: see [AllocHuge].
func NewHuge(size, budget int) *Pool {
	p := New(size, budget)
	p.alloc = AllocHuge
	return p
}

// Size returns the size of each buffer.
func (p *Pool) Size() int { return p.size }

// Get waits for a buffer, which is the caller's until Put. Its contents are arbitrary.
func (p *Pool) Get(ctx context.Context) ([]byte, error) {
	if err := p.Reserve(ctx); err != nil {
		return nil, err
	}
	return p.Take(), nil
}

// Reserve is the first half of Get: it waits until a buffer is free, and sets it
// aside. The caller then calls Take, or Put(nil) if it needs no buffer after all.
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

// Take returns the buffer that Reserve set aside. It never waits.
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

// Warm allocates and touches as many buffers as would hold the given number of bytes, unless
// they are in use or ctx ends.
func (p *Pool) Warm(ctx context.Context, bytes int64) {
	for n := int64(0); n < bytes && ctx.Err() == nil; n += int64(p.size) {
		select {
		case p.slots <- struct{}{}:
			buf := p.Take()
			defer p.Put(buf) // It is held, so that the next is another one.
			Touch(ctx, buf)
		default:
			return
		}
	}
}
