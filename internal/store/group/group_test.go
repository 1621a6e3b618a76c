package group

import (
	"testing"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

// newRanks returns each rank's view of a new generation, and their store.
func newRanks(world int) ([]Group, *memstore.Store) {
	store := memstore.New()
	term := catalog.Term{Run: uuid.New(), Generation: 1, Token: catalog.NewLaunch("", world).Token}
	ranks := make([]Group, world)
	for rank := range ranks {
		ranks[rank] = Group{Store: store, Term: term, Rank: rank, World: world}
	}
	return ranks, store
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
