package blobfake

import "math/bits"

// block is content as it was received. It never changes, and its buffer is
// reused once no blob, staging area or exchange refers to it.
type block struct {
	id   string
	data []byte
	refs int
}

// pool recycles large buffers, so that a benchmark's later rounds fault in no
// new memory. The server's lock guards it.
type pool struct {
	free map[int][][]byte // by capacity
	idle int64
}

const (
	minPooled = 64 << 10
	maxIdle   = 4 << 30
)

// capacity rounds size up to one of eight steps between powers of two.
func capacity(size int) int {
	if size < minPooled {
		return size
	}
	step := 1 << (bits.Len(uint(size)) - 4)
	return (size + step - 1) / step * step
}

// take returns a used buffer for size bytes, or nil.
func (p *pool) take(size int) []byte {
	c := capacity(size)
	n := len(p.free[c])
	if n == 0 {
		return nil
	}
	buf := p.free[c][n-1]
	p.free[c][n-1] = nil
	p.free[c], p.idle = p.free[c][:n-1], p.idle-int64(c)
	return buf[:size]
}

func retain(blocks ...*block) {
	for _, b := range blocks {
		b.refs++
	}
}

func (p *pool) release(blocks ...*block) {
	for _, b := range blocks {
		b.refs--
		if c := cap(b.data); b.refs == 0 && c >= minPooled && p.idle < maxIdle {
			if p.free == nil {
				p.free = map[int][][]byte{}
			}
			p.free[c], p.idle = append(p.free[c], b.data), p.idle+int64(c)
		}
	}
}

// newBlock returns a block of unspecified content, held by the exchange.
func (x *exchange) newBlock(size int) *block {
	x.server.mu.Lock()
	b := &block{data: x.server.pool.take(size), refs: 1}
	x.server.mu.Unlock()
	if b.data == nil {
		b.data = make([]byte, size, capacity(size))
	}
	x.held = append(x.held, b)
	return b
}
