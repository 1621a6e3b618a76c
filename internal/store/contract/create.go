package contract

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/tier"
)

// producer yields parts with no more slack than the contract requires: it has two
// buffers, and overwrites each as soon as it is released.
type producer struct {
	data   []byte
	sizes  []int
	before func(part int) error // optional; also runs after the last part

	releases []*atomic.Int32
}

func newProducer(seed byte, sizes ...int) *producer {
	total := 0
	for _, size := range sizes {
		total += size
	}
	return &producer{data: random(seed, total), sizes: sizes}
}

func (p *producer) parts(yield func(tier.Part, error) bool) {
	const patience = 30 * time.Second
	free := make(chan []byte, 2)
	free <- nil
	free <- nil
	rest := p.data
	for i := 0; ; i++ {
		if p.before != nil {
			if err := p.before(i); err != nil {
				yield(tier.Part{}, err)
				return
			}
		}
		if i == len(p.sizes) {
			return
		}
		var buf []byte
		select {
		case buf = <-free:
		case <-time.After(patience):
			yield(tier.Part{}, errors.New("the driver holds two parts and waits for a third"))
			return
		}
		buf, rest = append(buf[:0], rest[:p.sizes[i]]...), rest[p.sizes[i]:]
		count := new(atomic.Int32)
		p.releases = append(p.releases, count)
		done := func() {
			if count.Add(1) == 1 {
				clear(buf)
				free <- buf
			}
		}
		if !yield(tier.Part{Data: buf, Done: done}, nil) {
			return
		}
	}
}

// createFrom calls Create, and checks that it released each part once.
func (s suite) createFrom(ctx context.Context, name string, p *producer) error {
	s.Helper()
	err := s.store.Create(ctx, name, p.parts)
	for i, count := range p.releases {
		if n := count.Load(); n != 1 {
			s.Errorf("Create %s returned %v with part %d released %d times", name, err, i, n)
		}
	}
	return err
}

func (s suite) createAndRead() {
	for i, sizes := range [][]int{
		{},
		{0},
		{0, 0, 0},
		{1},
		{0, 5, 0, 0, 7, 0},
		slices.Repeat([]int{100}, 12),
		{1 << 20, 4097, 256 << 10, 1},
	} {
		name, p := fmt.Sprintf("a/b/%d", i), newProducer(byte(i), sizes...)
		s.wantErr(fmt.Sprint("Create from parts of ", sizes), s.createFrom(s.Context(), name, p), nil)
		s.wantObject(name, p.data)
	}
}

func (s suite) createNeverReplaces() {
	for name, data := range map[string][]byte{"full": []byte("first"), "empty": nil} {
		s.create(name, data)
		for _, sizes := range [][]int{{3}, {100, 100, 100}} {
			err := s.createFrom(s.Context(), name, newProducer(1, sizes...))
			s.wantErr("second Create", err, tier.ErrExists)
			s.wantObject(name, data)
		}
	}
}

func (s suite) createRace() {
	const racers = 6
	for round, sizes := range [][]int{{64}, {64, 64, 64}} {
		name := fmt.Sprintf("race/%d/object", round)
		var (
			wg        sync.WaitGroup
			producers [racers]*producer
			errs      [racers]error
		)
		for i := range racers {
			producers[i] = newProducer(byte(i), sizes...)
			wg.Go(func() { errs[i] = s.createFrom(s.Context(), name, producers[i]) })
		}
		wg.Wait()
		winner := slices.Index(errs[:], nil)
		if winner < 0 {
			s.Fatalf("no racer won: %v", errs)
		}
		for i, err := range errs {
			if i != winner {
				s.wantErr("Create that lost a race", err, tier.ErrExists)
			}
		}
		s.wantObject(name, producers[winner].data)
	}
}

func (s suite) createIsAtomic() {
	p := newProducer(1, 1000, 1000, 1000)
	p.before = func(int) error {
		if _, err := s.read("dir/object", 0, -1); !errors.Is(err, tier.ErrNotFound) {
			s.Errorf("Read of an unfinished object: error is %v, want %v", err, tier.ErrNotFound)
		}
		for info, err := range s.store.List(s.Context(), "dir") {
			s.Errorf("List beside an unfinished object yields %+v, %v", info, err)
		}
		return nil
	}
	s.wantErr("Create", s.createFrom(s.Context(), "dir/object", p), nil)
	s.wantList("dir", "object")
}

func (s suite) createWithFailingParts() {
	broken := errors.New("the producer broke")
	sizes := []int{1000, 1000, 1000}
	for failAt := range len(sizes) + 1 {
		p := newProducer(1, sizes...)
		p.before = func(part int) error {
			if part == failAt {
				return broken
			}
			return nil
		}
		s.wantErr("Create", s.createFrom(s.Context(), "dir/object", p), broken)
		s.wantNoObject("dir/object")
		s.wantList("dir")
	}

	// The next attempt starts alike and goes on differently, so a driver that
	// reuses too much shows itself.
	p := newProducer(1, 1000, 1000)
	p.data[1500]++
	s.wantErr("Create after failures", s.createFrom(s.Context(), "dir/object", p), nil)
	s.wantObject("dir/object", p.data)
}

func (s suite) createCancelled() {
	sizes := []int{1000, 1000, 1000, 1000}
	for cancelAt := range len(sizes) + 1 {
		ctx, cancel := context.WithCancel(s.Context())
		p := newProducer(1, sizes...)
		p.before = func(part int) error {
			if part == cancelAt {
				cancel()
			}
			return nil
		}
		err := s.createFrom(ctx, "object", p)
		cancel()
		s.wantErr("Create", err, context.Canceled)
		s.wantNoObject("object")
	}
}
