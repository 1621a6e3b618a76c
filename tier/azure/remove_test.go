package azure

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

func TestRemoveCarriesOnPastProtectedBlobs(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{Concurrency: 2})
	var names, kept []string
	for i, p := range []blobfake.Protection{blobfake.Leased, "", blobfake.Immutable, blobfake.LegalHold, blobfake.Snapshots, "", ""} {
		name := fmt.Sprint("blob", i)
		put(t, s, name, nil)
		fake.Protect("run/"+name, p)
		if names = append(names, name); p != "" {
			kept = append(kept, "run/"+name)
		}
	}
	first(fake, 2, blobfake.Delete, blobfake.Fault{LoseReply: true})
	wantErr(t, s.Remove(t.Context(), names...), tier.ErrProtected, kept...)
	if !slices.Equal(fake.Names(), kept) {
		t.Errorf("left %v, want %v", fake.Names(), kept)
	}
}
