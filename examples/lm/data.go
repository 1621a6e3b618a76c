package main

import "math/rand/v2"

const (
	epochSize = 4000
	batchSize = 16 // for each rank
	dropout   = 0.05
)

// span is a range of places in an epoch's shuffled order.
type span struct{ First, End int }

// cursor is what a rank has to itself.
type cursor struct {
	// Todo is what the rank has yet to read in this epoch. It is a list because a rank
	// inherits the remains of several others when the world size changes.
	Todo []span
	RNG  *rand.Rand
}

func newCursor(todo []span, seed uint64, rank, world int) cursor {
	return cursor{Todo: deal(todo, rank, world), RNG: rand.New(rand.NewPCG(seed, uint64(rank)))}
}

// inherit makes a rank's cursor from those of a job of another size. Each rank is given all
// of them and does the same sums, so the ranks agree without a word.
func inherit(old []cursor, rank, world int) cursor {
	var todo []span
	var seed uint64
	for _, c := range old {
		todo = append(todo, c.Todo...)
		// A copy of an old generator would give two ranks the same numbers if the job has
		// grown, and the first seed would repeat the numbers of the first steps.
		seed ^= c.RNG.Uint64()
	}
	return newCursor(todo, seed, rank, world)
}

// deal lays the spans end to end, and returns a rank's share of them.
func deal(all []span, rank, world int) (mine []span) {
	total := 0
	for _, s := range all {
		total += s.End - s.First
	}
	first, end := share(total, rank, world)
	for _, s := range all {
		size := s.End - s.First
		if part := (span{s.First + max(first, 0), s.First + min(end, size)}); part.First < part.End {
			mine = append(mine, part)
		}
		first, end = first-size, end-size
	}
	return mine
}

// loader gives a rank its batches. Over all ranks, an epoch has each sample once.
type loader struct {
	Epoch  int
	Left   int    // how many samples all the ranks together have yet to read in this epoch
	Cursor cursor `cairn:",per-rank"`
}

// next returns the numbers of the samples in this rank's next batch. At the end of an epoch
// the batch may be short or empty.
func (l *loader) next(rank, world int) (batch []int) {
	if l.Left == 0 {
		l.Epoch, l.Left = l.Epoch+1, epochSize
		l.Cursor.Todo = deal([]span{{0, epochSize}}, rank, world)
	}
	// The order follows from the epoch, so it need not be saved. A trainer with more data
	// would keep it from one step to the next.
	order := rand.New(rand.NewPCG(2, uint64(l.Epoch))).Perm(epochSize)
	for len(batch) < batchSize && len(l.Cursor.Todo) > 0 {
		s := &l.Cursor.Todo[0]
		batch = append(batch, order[s.First])
		s.First++
		if s.First == s.End {
			l.Cursor.Todo = l.Cursor.Todo[1:]
		}
	}
	return batch
}

// drop hides some of a sample's characters, so that the model relies on no single one.
func (c cursor) drop(s sample) sample {
	for i := range s.before {
		if c.RNG.Float64() < dropout {
			s.before[i] = blank
		}
	}
	return s
}
