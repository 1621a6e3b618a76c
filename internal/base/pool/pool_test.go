package pool

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

// takeAll gets buffers until Get would have to wait. It needs a synctest bubble.
func takeAll(t *testing.T, p *Pool) (buffers [][]byte) {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for {
			buf, err := p.Get(ctx)
			if err != nil {
				return
			}
			buffers = append(buffers, buf)
		}
	}()
	synctest.Wait()
	cancel()
	synctest.Wait()
	return buffers
}

func TestTheBudgetBoundsTheBuffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for budget, want := range map[int]int{0: 3, 1099: 10, 1 << 30: 256} {
			if got := len(takeAll(t, New(100, budget))); got != want {
				t.Errorf("a budget of %d gives %d buffers of 100 bytes, want %d", budget, got, want)
			}
		}
	})
}

func TestPutGivesTheWholeBufferToAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(100, 0)
		used := takeAll(t, p)[0]
		var got []byte
		go func() { got, _ = p.Get(t.Context()) }()
		synctest.Wait()
		p.Put(used[:1])
		synctest.Wait()
		if len(got) != p.Size() || &got[0] != &used[0] {
			t.Errorf("the waiter got %d bytes, which are not the buffer that was put back", len(got))
		}
	})
}

func TestAReservationCountsUntilItIsGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(100, 0)
		if err := p.Reserve(t.Context()); err != nil {
			t.Fatal(err)
		}
		before := len(takeAll(t, p))
		p.Put(nil)
		if after := len(takeAll(t, p)); before != 2 || after != 1 {
			t.Errorf("of 3 buffers, %d were free beside the reservation, and %d more after it", before, after)
		}
	})
}

func TestGetFailsOnceItsContextHasEnded(t *testing.T) {
	cause := errors.New("stopped")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	p := New(100, 0)
	for range 20 { // a select between the context and a free buffer would choose at random
		if _, err := p.Get(ctx); !errors.Is(err, cause) {
			t.Fatalf("got %v, want the context's cause", err)
		}
	}
}

func TestLargeBuffersSuitDirectIO(t *testing.T) {
	for _, n := range []int{1<<20 + 1, HugePage + 1} {
		for name, buf := range map[string][]byte{"Alloc": Alloc(n), "AllocHuge": AllocHuge(n), "Grow": Grow(nil, n)} {
			if len(buf) != n || !vfs.Aligned(buf[:cap(buf)]) {
				t.Errorf("%s(%d) has length %d and capacity %d, at %p", name, n, len(buf), cap(buf), buf)
			}
		}
	}
}

func TestGrowReusesABufferThatIsLargeEnough(t *testing.T) {
	buf := Alloc(10)
	if grown := Grow(buf, vfs.Align); len(grown) != vfs.Align || &grown[0] != &buf[0] {
		t.Errorf("got %d bytes at %p, from a buffer at %p", len(grown), grown, buf)
	}
}
