package object

import (
	"errors"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/tier"
)

// Confirm calls read, and calls it again while its error matches one of the findings, until
// the same finding has come three times. It returns the last call's error.
//
// One bad reply shows only that something went wrong between the store and this
// process. Each call of read must therefore ask the store, and use no bytes that a
// failed call kept.
func Confirm(read func() error, findings ...error) error {
	const enough = 3
	seen := make([]int, len(findings))
	for {
		err := read()
		i := slices.IndexFunc(findings, func(finding error) bool { return errors.Is(err, finding) })
		if i < 0 {
			return err
		}
		seen[i]++
		if seen[i] == enough {
			return err
		}
	}
}

// Reread is Confirm for the finding that an object is corrupt, missing or cut short. That
// must be certain, since a checkpoint that is marked as damaged is soon pruned.
func Reread(read func() error) error { return Confirm(read, fault.ErrCorrupt, tier.ErrNotFound) }
