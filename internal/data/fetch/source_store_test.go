package fetch

import (
	"errors"
	"testing"
)

func TestABadChunkInTheStoreIsDamage(t *testing.T) {
	x := newFixture(t)
	x.corruptStore(1)
	err := x.load(x.open(1))
	if damage := DamageIn(t.Context(), err); damage == nil || damage.Name != x.save.Shard(0) || damage.Save != x.save.ID {
		t.Errorf("got %v", err)
	}
	x.wantDownloaded(chunkCount + 2) // the bad one twice more
}

func TestABrokenTransferIsNotDamage(t *testing.T) {
	x := newFixture(t)
	x.download = func() error { return errBroken }
	if err := x.load(x.open(1)); !errors.Is(err, errBroken) || DamageIn(t.Context(), err) != nil {
		t.Errorf("got %v", err)
	}
}

func TestTwoGarbledRepliesAreNotDamage(t *testing.T) {
	x := newFixture(t)
	replies := 0
	x.garble = func(reply []byte) {
		replies++
		if replies <= 2 {
			reply[0] ^= 1
		}
	}
	x.must(x.load(x.open(1)))
}
