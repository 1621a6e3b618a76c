package object_test

import (
	"context"
	"errors"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

var (
	save      = format.Location{ID: format.ID{Generation: 1, Seq: 1}}
	otherSave = format.Location{ID: format.ID{Generation: 1, Seq: 2}}
)

// putSave stores the manifest and the one empty shard of a save, and returns the manifest.
func putSave(t *testing.T, store *memstore.Store, save format.Location) *format.Manifest {
	s := &format.Shard{Header: format.Header{Location: save, World: 1}}
	file, errShard := s.Tail(0)
	m := &format.Manifest{Location: save, Shards: []format.ShardRef{{Size: int64(len(file)), Content: s.Content()}}}
	manifest, errManifest := m.Encode()
	if err := errors.Join(errShard, errManifest); err != nil {
		t.Fatal(err)
	}
	store.Put(save.Shard(0), file)
	store.Put(save.Path(format.ManifestFile), manifest)
	return m
}

// A reader is one way to read an object of a save.
type reader struct {
	file string
	read func(context.Context, tier.Store, *format.Manifest) error
}

// withEachReader runs a test for each function that can report damage, on a fresh store.
func withEachReader(t *testing.T, test func(t *testing.T, store *memstore.Store, file string, read func(tier.Store) error)) {
	for name, r := range map[string]reader{
		"ReadManifest": {format.ManifestFile, func(ctx context.Context, store tier.Store, _ *format.Manifest) error {
			_, err := object.ReadManifest(ctx, store, save)
			return err
		}},
		"ReadIndex": {format.ShardFile(0), func(ctx context.Context, store tier.Store, m *format.Manifest) error {
			_, err := object.ReadIndex(ctx, store, m, 0)
			return err
		}},
		"OpenListed": {format.ShardFile(0), func(ctx context.Context, store tier.Store, _ *format.Manifest) error {
			_, err := object.OpenListed(ctx, store, save, 0, 0)
			return err
		}},
		"ConfirmShard": {format.ShardFile(0), func(ctx context.Context, store tier.Store, m *format.Manifest) error {
			return object.ConfirmShard(ctx, store, save, 0, m.Shards[0].Size)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			store := memstore.New()
			m := putSave(t, store, save)
			test(t, store, r.file, func(store tier.Store) error { return r.read(t.Context(), store, m) })
		})
	}
}

func isDamageOf(err error, name string) bool {
	damage, ok := errors.AsType[*object.Damage](err)
	return ok && damage.Save == save.ID && damage.Name == name && errors.Is(err, fault.ErrCorrupt)
}

func TestAnObjectThatIsNotWhatWasWrittenIsDamage(t *testing.T) {
	withEachReader(t, func(t *testing.T, store *memstore.Store, file string, read func(tier.Store) error) {
		name := save.Path(file)
		putSave(t, store, otherSave)
		good, _ := store.Get(name)
		other, _ := store.Get(otherSave.Path(file))
		for how, data := range map[string][]byte{"cut short": good[:len(good)-1], "another save's": other} {
			store.Put(name, data)
			if err := read(store); !isDamageOf(err, name) {
				t.Errorf("an object that is %s gives %v", how, err)
			}
		}
		if err := errors.Join(store.Remove(t.Context(), name), read(store)); !isDamageOf(err, name) {
			t.Errorf("a missing object gives %v", err)
		}
	})
}

func TestABadReplyIsBelievedOnlyTheThirdTime(t *testing.T) {
	withEachReader(t, func(t *testing.T, store *memstore.Store, file string, read func(tier.Store) error) {
		for bad := range 4 {
			replies := 0
			err := read(memstore.Tamper(store, send, func(_ memstore.Op, reply []byte) {
				replies++
				if replies <= bad {
					reply[len(reply)-1] ^= 1
				}
			}))
			if bad < 3 && err != nil || bad == 3 && !isDamageOf(err, save.Path(file)) {
				t.Errorf("%d bad replies give %v", bad, err)
			}
		}
	})
}

func send(ctx context.Context, _ memstore.Op, do func(context.Context) error) error { return do(ctx) }

func TestAFailedRequestIsNotDamageAndIsNotRepeated(t *testing.T) {
	withEachReader(t, func(t *testing.T, store *memstore.Store, _ string, read func(tier.Store) error) {
		errBroken, requests := errors.New("the connection broke"), 0
		err := read(memstore.Intercept(store, func(context.Context, memstore.Op, func(context.Context) error) error {
			requests++
			return errBroken
		}))
		if _, damaged := errors.AsType[*object.Damage](err); damaged || !errors.Is(err, errBroken) || requests != 1 {
			t.Errorf("%d requests gave %v", requests, err)
		}
	})
}

func TestAShardOfOtherContentThanItsManifestSaysIsDamage(t *testing.T) {
	store := memstore.New()
	m := putSave(t, store, save)
	m.Shards[0].Content[0] ^= 1
	if _, err := object.ReadIndex(t.Context(), store, m, 0); !isDamageOf(err, save.Shard(0)) {
		t.Errorf("got %v", err)
	}
}

func TestASectionThatCameGarbledWithTheFooterIsReadAgain(t *testing.T) {
	store := memstore.New()
	m := putSave(t, store, save)
	replies := 0
	garbling := memstore.Tamper(store, send, func(_ memstore.Op, reply []byte) {
		replies++
		if replies == 1 {
			reply[0] ^= 1
		}
	})
	if _, err := object.ReadIndex(t.Context(), garbling, m, 0); err != nil || replies < 2 {
		t.Errorf("%d replies gave %v", replies, err)
	}
}
