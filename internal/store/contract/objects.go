package contract

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"math"
	"strings"

	"github.com/cairnckpt/cairn/tier"
)

func (s suite) ranges() {
	const size = 10_000
	p := newProducer(1, 4000, 6000)
	s.wantErr("Create", s.createFrom(s.Context(), "full", p), nil)
	s.create("empty", nil)
	for name, data := range map[string][]byte{"full": p.data, "empty": nil} {
		for _, r := range []struct{ off, n int64 }{
			{0, -1}, {0, 0}, {0, 1}, {0, size}, {0, size + 1},
			{3990, 20}, {5000, 0}, {5000, -1}, {5000, -7}, {5000, math.MaxInt64},
			{size - 1, 1}, {size - 1, 100},
			{size, -1}, {size, 0}, {size, 1}, {size + 100, -1}, {size + 100, 1},
		} {
			want := data[min(r.off, int64(len(data))):]
			if r.n >= 0 {
				want = want[:min(r.n, int64(len(want)))]
			}
			got, err := s.read(name, r.off, r.n)
			if err != nil || !bytes.Equal(got, want) {
				s.Errorf("Read(%s, %d, %d) gives %d bytes and %v, want that range's %d", name, r.off, r.n, len(got), err, len(want))
			}
		}
	}

	r, err := s.store.Read(s.Context(), "full", 0, -1)
	s.wantErr("Read", err, nil)
	_, err = io.ReadFull(r, make([]byte, 10))
	s.wantErr("reading ten bytes", err, nil)
	s.wantErr("closing a reader early", r.Close(), nil)
}

func (s suite) missing() {
	check := func() {
		for _, name := range []string{"nothing", "dir/nothing", "no/such/dir"} {
			s.wantNoObject(name)
			_, _, err := s.store.Load(s.Context(), name, "")
			s.wantErr("Load "+name, err, tier.ErrNotFound)
			s.wantList(name)
			s.remove(name)
		}
	}
	check()
	s.wantList("")
	s.create("dir/object", nil)
	check()
}

func (s suite) listing() {
	for name, size := range map[string]int{"top": 1, "a/x": 20, "a/y": 0, "a/b/z": 3, "a/b/c/deep": 4, "ab/w": 5} {
		s.create(name, random(1, size))
	}
	s.wantList("", "top", "a/", "ab/")
	s.wantList("a", "x", "y", "b/")
	s.wantList("a/b", "z", "c/")
	s.wantList("a/b/c", "deep")
	s.wantList("to")
	s.wantList("top")

	entries := s.list("a")
	if x := entries["x"]; x.Size != 20 || x.Modified.IsZero() || x.Rehydrating {
		s.Errorf("an object of 20 bytes is listed as %+v", x)
	}
	if b := entries["b/"]; b != (tier.Info{Name: "b", Dir: true}) {
		s.Errorf("a directory is listed as %+v", b)
	}

	// The runtime panics if a driver yields again after this.
	s.wantErr("List", firstError(s.store.List(s.Context(), "a")), nil)
}

// firstError stops a listing at its first entry.
func firstError(entries iter.Seq2[tier.Info, error]) error {
	for _, err := range entries {
		return err
	}
	return nil
}

func (s suite) listIsNoAccess() {
	s.create("object", []byte("data"))
	first := s.list("")["object"]
	if second := s.list("")["object"]; !first.Accessed.Equal(second.Accessed) {
		s.Errorf("a listing moved the last access from %v to %v", first.Accessed, second.Accessed)
	}
}

func (s suite) removal() {
	for _, name := range []string{"a/1", "a/2", "a/22", "a/b/3", "keep"} {
		s.create(name, []byte(name))
	}
	s.remove()
	s.remove("a", "a/b")
	s.wantList("a", "1", "2", "22", "b/")
	s.wantObject("a/b/3", []byte("a/b/3"))

	s.remove("a/2", "a/missing", "a/b/3", "a/2")
	s.wantNoObject("a/2")
	s.remove("a/b")
	s.wantList("a", "1", "22")

	s.remove("a/1", "a/22")
	s.remove("a")
	s.wantList("", "keep")

	s.create("a/b/3", []byte("again"))
	s.wantObject("a/b/3", []byte("again"))
}

func (s suite) removeCarriesOn() {
	s.create("first", nil)
	s.create("last", nil)
	s.wantErr("Remove", s.store.Remove(s.Context(), "first", "../bad", "last"), tier.ErrBadName)
	s.wantList("")
}

func (s suite) oddNames() {
	names := []string{"two words", "50%", "%2F", "a+b", "a#b", "a&b=c", "a.b", "Ünïcødé-日本"}
	for _, name := range names {
		s.create("odd dir/"+name, []byte(name))
	}
	s.wantList("odd dir", names...)
	for _, name := range names {
		s.wantObject("odd dir/"+name, []byte(name))
		s.remove("odd dir/" + name)
	}
	s.wantList("odd dir")
}

// wantEveryCallToFail checks each method that takes a name.
func (s suite) wantEveryCallToFail(ctx context.Context, object, record string, want error) {
	s.Helper()
	wantErr := func(method string, err error) {
		s.Helper()
		s.wantErr(fmt.Sprintf("%s with %.40q", method, object), err, want)
	}
	wantErr("Create", s.createFrom(ctx, object, newProducer(1, 10)))
	r, err := s.store.Read(ctx, object, 0, -1)
	if err == nil {
		_ = r.Close() // the test fails anyway
	}
	wantErr("Read", err)
	if object != "" { // the root
		wantErr("List", firstError(s.store.List(ctx, object)))
	}
	wantErr("Remove", s.store.Remove(ctx, object))
	_, _, err = s.store.Load(ctx, record, "")
	wantErr("Load", err)
	_, err = s.store.Swap(ctx, record, "", []byte("data"))
	wantErr("Swap", err)
}

func (s suite) badNames() {
	for _, name := range []string{
		"", ".", "..", "../up", "a/../../up", "/abs", "a/", "a//b", ".hidden", "a/.hidden", "dot.",
		`a\b`, "c:d", "nul\x00", "line\n", "\xff", strings.Repeat("long/", 120) + "name",
	} {
		s.wantEveryCallToFail(s.Context(), name, name, tier.ErrBadName)
	}
	s.wantList("")
}

func (s suite) cancelled() {
	s.create("kept", []byte("data"))
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	s.wantEveryCallToFail(ctx, "new", "record", context.Canceled)
	s.wantErr("Remove", s.store.Remove(ctx, "kept"), context.Canceled)
	s.wantList("", "kept")
}

func (s suite) closing() {
	s.create("object", []byte("data"))
	if s.store.String() == "" {
		s.Errorf("String is empty")
	}
	s.wantErr("Close", s.store.Close(), nil)
	s.wantObject("object", []byte("data"))
}
