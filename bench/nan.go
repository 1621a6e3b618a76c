package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/nan"
)

// scanForNaN times the scan as a drain does it: on each block just after that has been read and
// verified. Two drains, with and without it, would differ by less than their noise.
func (x *transfers) scanForNaN(context.Context) error {
	block := make([]byte, 4<<20)
	var spent time.Duration
	for _, t := range x.model {
		for data := range slices.Chunk(t.data, len(block)) {
			data = block[:copy(block, data)]
			format.Checksum(data)
			start := time.Now()
			found := nan.In(t.DType, data)
			spent += time.Since(start)
			if found {
				return errors.New("the state has a NaN, at which the drain's scan would stop early")
			}
		}
	}
	x.record("CPU of the scan for NaN", "s/GiB", spent.Seconds()*(1<<30)/float64(x.model.size()))
	return nil
}
