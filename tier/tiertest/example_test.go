package tiertest_test

import (
	"testing"

	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/dir"
	"github.com/cairnckpt/cairn/tier/tiertest"
)

// A driver calls Run from one of its own tests.
func ExampleRun() {
	testConformance := func(t *testing.T) {
		tiertest.Run(t, func(t *testing.T) tier.Store {
			store, err := dir.Open(t.TempDir(), dir.Options{})
			if err != nil {
				t.Fatal(err)
			}
			return store
		})
	}
	_ = testConformance
}
