package s3

import (
	"context"
	"iter"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/tier"
)

// S3's limits for one object.
const (
	minPartSize = 5 << 20 // for all but the last
	maxPartSize = 5 << 30
	maxParts    = 10_000
)

const (
	// steadyParts is how many parts may have the least size that S3 allows.
	steadyParts = 8000
	// headMemory is the budget for what is copied to gather small parts. It allows eight such
	// parts in flight, which is enough since they are usually compressed for a slow link.
	headMemory = 8 * minPartSize
)

// PartSize tells an uploader in what parts to give an object of about this size. Parts that are an
// eighth short of that still fit within steadyParts, and are sent without a copy.
func (s *store) PartSize(total int64) int {
	const step, planned = 4 << 20, steadyParts * 7 / 8
	return step * max(2, int(1+total/planned/step))
}

// leastSize returns the size that a part must reach. Create is not told an object's size, so past
// steadyParts that doubles every hundred parts. The parts then last for more than 4 TiB, which is
// the largest shard, however small they come.
func leastSize(number int32) int64 {
	doublings := max(0, (number-steadyParts+99)/100)
	return min(int64(minPartSize)<<doublings, 4<<30)
}

// part is one part of an upload. The producer's parts are copied to head for as long as they fall
// short. The one that makes the part large enough is sent from the producer's own buffer, so a
// producer's buffers also bound how much is in flight.
type part struct {
	number int32 // from 1
	whole  bool  // It is all of the object.
	head   []byte
	from   *pool.Pool // of head
	tail   tier.Part
}

func (p *part) size() int64 { return int64(len(p.head)) + int64(len(p.tail.Data)) }

func (p *part) pieces() [][]byte { return [][]byte{p.head, p.tail.Data} }

func (p *part) release() {
	if p.head != nil {
		p.from.Put(p.head)
	}
	p.tail.Release()
}

// gatherer turns a producer's parts into ones that S3 takes.
type gatherer struct {
	least func(number int32) int64
	heads *pool.Pool
	next  part
}

// parts yields at least one part, or an error. The caller must release each part.
func (g *gatherer) parts(ctx context.Context, given iter.Seq2[tier.Part, error]) iter.Seq2[part, error] {
	return func(yield func(part, error) bool) {
		g.next = part{number: 1}
		defer g.next.release()
		for piece, err := range given {
			if err == nil && len(piece.Data) == 0 {
				piece.Release()
				continue
			}
			// The first part waits for another, since an object of one part takes a single request.
			if err == nil && g.full() {
				if more := yield(g.take(), nil); !more {
					piece.Release()
					return
				}
			}
			if err == nil {
				err = g.copyTail(ctx)
			}
			if err != nil {
				piece.Release()
				yield(part{}, err)
				return
			}
			g.next.tail = piece
			if g.next.number > 1 && g.full() {
				if more := yield(g.take(), nil); !more {
					return
				}
			}
		}
		g.next.whole = g.next.number == 1
		if g.next.whole || g.next.size() > 0 {
			yield(g.take(), nil)
		}
	}
}

func (g *gatherer) full() bool { return g.next.size() >= g.least(g.next.number) }

// take returns the part that has been gathered, and begins the next.
func (g *gatherer) take() part {
	p := g.next
	g.next = part{number: p.number + 1}
	return p
}

// copyTail gives the producer its buffer back, so that the part can take another piece.
func (g *gatherer) copyTail(ctx context.Context) error {
	p := &g.next
	if len(p.tail.Data) == 0 {
		return nil
	}
	if p.head == nil {
		if least := int(g.least(p.number)); g.heads.Size() < least {
			g.heads = pool.New(least, headMemory)
		}
		buf, err := g.heads.Get(ctx)
		if err != nil {
			return err
		}
		p.head, p.from = buf[:0], g.heads
	}
	p.head = append(p.head, p.tail.Data...)
	p.tail.Release()
	p.tail = tier.Part{}
	return nil
}
