// Package tiertest checks that a driver keeps the contract of [tier.Store].
//
// The suite stores a few MiB in a few hundred requests, so it can run against
// an emulator or a real service.
package tiertest

import (
	"testing"

	"github.com/cairnckpt/cairn/internal/store/contract"
	"github.com/cairnckpt/cairn/tier"
)

// Run checks a driver, in one subtest for each part of the contract. Each call
// of newStore must return a new, empty store, and arrange its own clean-up.
//
// [tier.Classer] and [tier.Composer] are checked if the store implements them
// and does not answer [errors.ErrUnsupported].
func Run(t *testing.T, newStore func(t *testing.T) tier.Store) {
	t.Helper()
	for _, check := range contract.Checks() {
		t.Run(check.Name, func(t *testing.T) { check.Run(t, func() tier.Store { return newStore(t) }) })
	}
}
