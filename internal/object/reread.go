package object

import (
	"errors"

	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/tier"
)

// Reread calls read, and calls it again if it finds something corrupt, missing
// or cut short, up to three times in all. It returns the last call's error.
//
// One bad reply shows only that something went wrong between the store and this
// process, and a checkpoint that is called damaged is soon pruned. Each call of
// read must therefore ask the store, and use no bytes that a failed call kept.
func Reread(read func() error) error {
	const reads = 3
	var err error
	for range reads {
		err = read()
		if !errors.Is(err, fault.ErrCorrupt) && !errors.Is(err, tier.ErrNotFound) {
			break
		}
	}
	return err
}
