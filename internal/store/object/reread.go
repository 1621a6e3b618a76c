package object

import (
	"errors"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/tier"
)

// Confirm calls read, and calls it again while its error matches one of the findings, up to
// three times in all. It returns the last call's error.
//
// One bad reply shows only that something went wrong between the store and this
// process. Each call of read must therefore ask the store, and use no bytes that a
// failed call kept.
func Confirm(read func() error, findings ...error) error {
	const reads = 3
	var err error
	for range reads {
		err = read()
		if !slices.ContainsFunc(findings, func(finding error) bool { return errors.Is(err, finding) }) {
			break
		}
	}
	return err
}

// Reread is Confirm for the finding that an object is corrupt, missing or cut short. That
// must be certain, since a checkpoint that is marked as damaged is soon pruned.
func Reread(read func() error) error { return Confirm(read, fault.ErrCorrupt, tier.ErrNotFound) }
