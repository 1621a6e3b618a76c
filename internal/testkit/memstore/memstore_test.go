package memstore_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/tiertest"
)

type request = func(context.Context) error

func TestConformance(t *testing.T) {
	tiertest.Run(t, func(*testing.T) tier.Store { return memstore.New() })
}

func TestInterceptConformance(t *testing.T) {
	tiertest.Run(t, func(*testing.T) tier.Store {
		return memstore.Intercept(memstore.New(), func(ctx context.Context, _ memstore.Op, do request) error { return do(ctx) })
	})
}

func TestHookSeesEveryRequest(t *testing.T) {
	ctx, store, lost := t.Context(), memstore.New(), errors.New("reply lost")
	var ops []memstore.Op
	view := memstore.Intercept(store, func(ctx context.Context, op memstore.Op, do request) error {
		ops = append(ops, op)
		return errors.Join(do(ctx), lost)
	})

	errs := []error{view.Create(ctx, "a", tier.Bytes([]byte("abc")))}
	_, err := view.Read(ctx, "a", 1, 2)
	errs = append(errs, err)
	for _, err := range view.List(ctx, "") {
		errs = append(errs, err)
	}
	_, err = view.Swap(ctx, "r", "", []byte("x"))
	errs = append(errs, err)
	_, _, err = view.Load(ctx, "r", "")
	errs = append(errs, err, view.(tier.Classer).SetClass(ctx, "a", tier.Cool), view.Remove(ctx, "a", "b"))

	for i, err := range errs {
		if !errors.Is(err, lost) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
	want := "[{create a 3} {read a 2} {list  0} {swap r 1} {load r 0} {class a 0} {remove a 0} {remove b 0}]"
	if got := fmt.Sprint(ops); got != want {
		t.Errorf("the hook saw %s, want %s", got, want)
	}
	if got := store.Names(); !slices.Equal(got, []string{"r"}) {
		t.Errorf("the store holds %q", got)
	}
}

func TestLateWritesOwnTheirBytes(t *testing.T) {
	store := memstore.New()
	var late sync.WaitGroup
	view := memstore.Intercept(store, func(ctx context.Context, _ memstore.Op, do request) error {
		late.Go(func() {
			if err := do(ctx); err != nil {
				t.Error(err)
			}
		})
		return context.DeadlineExceeded
	})
	buf := []byte("data")
	_ = view.Create(t.Context(), "object", tier.Bytes(buf))
	if version, _ := view.Swap(t.Context(), "record", "", buf); version != "" {
		t.Errorf("a failed Swap returns version %q", version)
	}
	clear(buf)
	late.Wait()
	for _, name := range []string{"object", "record"} {
		if got, _ := store.Get(name); string(got) != "data" {
			t.Errorf("%s holds %q", name, got)
		}
	}
}

func TestPutChangesTheVersion(t *testing.T) {
	store := memstore.New()
	version, err := store.Swap(t.Context(), "record", "", []byte("good"))
	if err != nil {
		t.Fatal(err)
	}
	store.Put("record", []byte("bad"))
	if data, _, err := store.Load(t.Context(), "record", version); string(data) != "bad" {
		t.Errorf("Load gives %q, %v", data, err)
	}
}

func TestAccessAndRehydration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, store := t.Context(), memstore.New()
		info := func() (last tier.Info) {
			for entry, err := range store.List(ctx, "") {
				if err != nil {
					t.Fatal(err)
				}
				last = entry
			}
			return last
		}
		read := func() error {
			r, err := store.Read(ctx, "a", 0, -1)
			if err == nil {
				_, err = io.ReadAll(r)
			}
			return err
		}
		store.Put("a", []byte("data"))
		time.Sleep(time.Hour)
		if err := read(); err != nil || !info().Accessed.IsZero() {
			t.Errorf("without tracking: %+v, %v", info(), err)
		}
		store.TrackAccess(true)
		if got := info().Accessed; !got.Equal(time.Now()) {
			t.Errorf("last access is %v", got)
		}

		store.SetRehydration(time.Hour)
		if err := errors.Join(store.SetClass(ctx, "a", tier.Archive), store.SetClass(ctx, "a", tier.Cool)); err != nil {
			t.Fatal(err)
		}
		if err := read(); !errors.Is(err, tier.ErrArchived) || !info().Rehydrating {
			t.Errorf("while rehydrating: %+v, %v", info(), err)
		}
		time.Sleep(time.Hour)
		if err := read(); err != nil || info().Class != tier.Cool {
			t.Errorf("after rehydrating: %+v, %v", info(), err)
		}
	})
}

func TestACloneGoesItsOwnWay(t *testing.T) {
	original := memstore.New()
	original.Put("run/a", []byte("old"))
	clone := original.Clone()
	clone.SetLocation("elsewhere")
	clone.Put("run/b", nil)
	original.Put("run/a", []byte("new"))
	if err := original.Remove(t.Context(), "run/a"); err != nil {
		t.Fatal(err)
	}
	if data, _ := clone.Get("run/a"); string(data) != "old" || clone.String() != "elsewhere" {
		t.Errorf("the clone is at %q, and has %q", clone, data)
	}
	for info := range original.List(t.Context(), "run") {
		t.Errorf("the original lists %q", info.Name)
	}
}

func TestTamperAltersOnlyTheReply(t *testing.T) {
	store := memstore.New()
	store.Put("record", []byte("a"))
	send := func(ctx context.Context, _ memstore.Op, do func(context.Context) error) error { return do(ctx) }
	view := memstore.Tamper(store, send, func(_ memstore.Op, reply []byte) { reply[0]++ })
	for range 2 {
		if data, _, err := view.Load(t.Context(), "record", ""); err != nil || string(data) != "b" {
			t.Errorf("a load gave %q, %v", data, err)
		}
		r, err := view.Read(t.Context(), "record", 0, -1)
		if err != nil {
			t.Fatal(err)
		}
		if data, err := io.ReadAll(r); err != nil || string(data) != "b" {
			t.Errorf("a read gave %q, %v", data, err)
		}
	}
}
