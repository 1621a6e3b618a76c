package safetensors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// source fills each tensor with the first byte of its name.
type source struct {
	entries []shard.Entry
	before  func() error // called by each Load
	skip    string       // a tensor that Load forgets
	loads   int
}

func (s *source) Entries() []shard.Entry { return s.entries }

func (s *source) Load(_ context.Context, state shard.State) error {
	s.loads++
	plan, err := place.Match(state, s.entries, shard.Self)
	if err == nil && s.before != nil {
		err = s.before()
	}
	for _, t := range plan.Targets {
		if e := s.entries[t.Entry]; err == nil && e.Name != s.skip {
			_, err = t.Put(region.Whole(e.Shape), bytes.Repeat([]byte{e.Name[0]}, e.Size))
		}
	}
	return err
}

func entry(name string, owner shard.Owner, dtype shard.DType, shape ...int) shard.Entry {
	return shard.Entry{Name: name, Owner: owner, Kind: shard.KindTensor, DType: dtype, Shape: shape, Size: dtype.Size(region.Volume(shape))}
}

func sourceAB() *source {
	return &source{entries: []shard.Entry{entry("a", shard.Shared, shard.U8, 2), entry("b", shard.Shared, shard.U8, 2)}}
}

func TestWriteLaysOutLikeTheReference(t *testing.T) {
	src := &source{entries: []shard.Entry{
		entry("a<ö", shard.Shared, shard.Bool, 1), entry("b", shard.Shared, shard.F16, 1, 1), entry("c", shard.Shared, shard.BF16),
		entry("d", shard.Shared, shard.I64), entry("e", shard.Shared, shard.F16, 0, 2),
	}}
	dir := t.TempDir()
	_, err := Write(t.Context(), filepath.Join(dir, single), src, WriteOptions{Metadata: map[string]string{"k": "\"\n"}, MaxFileSize: 1 << 20})
	check(t, err)
	header := object(`"__metadata__":{"k":"\"\n"}`, member("d", shard.I64, "[]", 0, 8), member("c", shard.BF16, "[]", 8, 10),
		member("b", shard.F16, "[1,1]", 10, 12), member("e", shard.F16, "[0,2]", 12, 12), member("a<ö", shard.Bool, "[1]", 12, 13))
	header += strings.Repeat(" ", -len(header)&7)
	if diff := cmp.Diff(tree{single: encode(header, "ddddddddccbba")}, readTree(t, dir)); diff != "" {
		t.Error(diff)
	}
}

func TestWriteSplitsIntoAlignedFiles(t *testing.T) {
	dtypes := strings.Fields("BOOL U8 U16 U32 U64 I8 I16 I32 I64 F16 BF16 F32 F64 C64 F8_E4M3 F8_E5M2 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ F4 F6_E2M3 F6_E3M2")
	src, want := &source{}, map[string]string{}
	for i, dtype := range dtypes {
		e := entry(string(rune('a'+i)), shard.Shared, shard.DType(dtype), 4*(2*i+1))
		src.entries, want[e.Name] = append(src.entries, e), strings.Repeat(e.Name, e.Size)
	}
	for _, maxSize := range []int64{0, 1, 400, 1000} {
		dir, metadata := t.TempDir(), map[string]string{"format": "pt"}
		var done, total int64
		src.loads = 0
		w, err := Write(t.Context(), filepath.Join(dir, single), src, WriteOptions{
			Metadata: metadata, MaxFileSize: maxSize, Progress: func(d, t int64) { done, total = d, t },
		})
		check(t, err)
		if w.Tensors != len(want) || done != w.Bytes || total != w.Bytes || src.loads != 1 || len(w.Files) != len(readTree(t, dir)) {
			t.Errorf("limit %d: %+v, with progress %d of %d in %d loads", maxSize, w, done, total, src.loads)
		}
		f := open(t, w.Files[len(w.Files)-1])
		if !maps.Equal(want, contents(t, f)) || !maps.Equal(metadata, f.Metadata()) || fmt.Sprint(src.entries) != fmt.Sprint(f.Entries()) {
			t.Errorf("limit %d: read back %v and %v", maxSize, f.Entries(), f.Metadata())
		}
		for _, e := range f.Entries() {
			if start := f.tensors[e.Name].pieces[0].start; start%int64(max(e.DType.Bits()/8, 1)) != 0 {
				t.Errorf("limit %d: %s starts at %d", maxSize, e.DType, start)
			}
		}
		for i, path := range w.Files[:len(w.Files)-1] {
			name := fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(w.Files)-1)
			if size := len(readTree(t, dir)[name]); filepath.Base(path) != name || int64(size) > maxSize && len(open(t, path).Entries()) > 1 {
				t.Errorf("limit %d: %s has %d bytes", maxSize, path, size)
			}
		}
	}
}

func TestWriteManyFilesInFewLoads(t *testing.T) {
	src, dir := &source{}, t.TempDir()
	for i := range filesPerLoad + 1 {
		src.entries = append(src.entries, entry(fmt.Sprintf("t%03d", i), shard.Shared, shard.U8))
	}
	_, err := Write(t.Context(), filepath.Join(dir, single), src, WriteOptions{MaxFileSize: 1})
	check(t, err)
	if got := contents(t, open(t, dir)); src.loads != 2 || len(got) != len(src.entries) || got["t128"] != "t" {
		t.Errorf("%d loads wrote %q", src.loads, got)
	}
}

func TestWriteSaysWhatItOmits(t *testing.T) {
	src := &source{entries: []shard.Entry{
		entry(metadataKey, shard.Shared, shard.U8), entry("complex", shard.Shared, shard.C128), {Name: "cursor", Kind: shard.KindJSON},
		{Name: "excluded", Kind: shard.KindJSON}, entry("last", shard.Rank(1), shard.U8), entry("own", shard.Rank(0), shard.U8),
		entry("rng", shard.Rank(0), shard.U8), entry("rng", shard.Rank(1), shard.U8), entry("w", shard.Shared, shard.U8),
		entry("x", shard.Shared, shard.U8), entry("\xff", shard.Shared, shard.U8),
	}}
	dir := t.TempDir()
	w, err := Write(t.Context(), filepath.Join(dir, single), src, WriteOptions{Include: func(name string) bool { return !strings.Contains(name, "x") || name == "complex" }})
	check(t, err)
	var got []string
	for _, o := range w.Omitted {
		got = append(got, o.Entry.Name+": "+o.Reason)
	}
	const perRank = ": it is one rank's own value, in a job of several ranks"
	want := []string{
		"__metadata__: safetensors reserves its name", `complex: dtype "C128" is unknown to safetensors`, "cursor: it is a json value, not a tensor",
		"last" + perRank, "rng" + perRank, "rng" + perRank, "\xff: its name is not valid UTF-8",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got := contents(t, open(t, dir)); !maps.Equal(got, map[string]string{"own": "o", "w": "w"}) {
		t.Errorf("wrote %q", got)
	}
}

func TestWriteRefusesBeforeLoading(t *testing.T) {
	for want, tc := range map[string]struct {
		name string
		opts WriteOptions
	}{
		"no tensor is selected": {single, WriteOptions{Include: func(string) bool { return false }}},
		"not valid UTF-8":       {single, WriteOptions{Metadata: map[string]string{"k": "\xff"}}},
		"negative":              {single, WriteOptions{MaxFileSize: -1}},
		"must name the file":    {indexName, WriteOptions{}},
		"not a regular file":    {"sub", WriteOptions{Overwrite: true}},
		"absent":                {"absent/" + single, WriteOptions{}},
	} {
		dir, src := tree{"sub/keep": ""}.write(t), sourceAB()
		_, err := Write(t.Context(), filepath.Join(dir, tc.name), src, tc.opts)
		if wantMessage(t, err, want); src.loads != 0 || len(readTree(t, dir)) != 1 {
			t.Errorf("%s: %d loads left %q", want, src.loads, readTree(t, dir))
		}
	}
}

// oldSets are what an earlier Write may have left, and a bystander.
func oldSets() map[string]tree {
	const other = "model-v2-00001-of-00002.safetensors"
	return map[string]tree{
		"nothing":      {other: "keep"},
		"single":       {other: "keep", single: "old"},
		"same parts":   {other: "keep", indexName: "old index", part1: "old 1", part2: "old 2"},
		"a stray part": {other: "keep", "model-00003-of-00003.safetensors": "old"},
	}
}

func TestOverwriteIsAskedForAndLeavesNothingStale(t *testing.T) {
	for name, old := range oldSets() {
		for maxSize, want := range [][]string{{single}, {part1, part2, indexName}} {
			dir, src, opts := old.write(t), sourceAB(), WriteOptions{MaxFileSize: int64(maxSize)}
			if name != "nothing" {
				_, err := Write(t.Context(), filepath.Join(dir, single), src, opts)
				if !errors.Is(err, fs.ErrExist) || src.loads != 0 || !maps.Equal(old, readTree(t, dir)) {
					t.Errorf("%s: got %v after %d loads", name, err, src.loads)
				}
			}
			opts.Overwrite = true
			w, err := Write(t.Context(), filepath.Join(dir, single), src, opts)
			check(t, err)
			got := readTree(t, dir)
			maps.DeleteFunc(got, func(_, content string) bool { return content == "keep" })
			if !slices.Equal(slices.Sorted(maps.Keys(got)), want) || len(readTree(t, dir)) != len(want)+1 {
				t.Errorf("%s: left %q", name, readTree(t, dir))
			}
			if got := contents(t, open(t, w.Files[len(w.Files)-1])); got["a"]+got["b"] != "aabb" {
				t.Errorf("%s: wrote %q", name, got)
			}
		}
	}
}

func TestWriteLosesARaceForItsNames(t *testing.T) {
	for _, rival := range []string{part1, part2, indexName} {
		dir, d := t.TempDir(), osDisk(false)
		d.link = func(from, to string) error {
			if filepath.Base(to) == rival {
				check(t, os.WriteFile(to, []byte("rival"), 0o666))
			}
			return os.Link(from, to)
		}
		_, err := write(t.Context(), d, filepath.Join(dir, single), sourceAB(), nil, WriteOptions{MaxFileSize: 1})
		if got := readTree(t, dir); !errors.Is(err, fs.ErrExist) || !maps.Equal(got, tree{rival: "rival"}) {
			t.Errorf("got %v, and left %q", err, got)
		}
	}
}

func TestFailedSourceLeavesTheOldFiles(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failing, forgetful, cancelling := sourceAB(), sourceAB(), sourceAB()
	failing.before = func() error { return errInjected }
	forgetful.skip = "b"
	cancelling.before = func() error { cancel(); return nil }
	for i, src := range []*source{failing, forgetful, cancelling} {
		old := tree{single: "old"}
		dir := old.write(t)
		w, err := Write(ctx, filepath.Join(dir, single), src, WriteOptions{Overwrite: true})
		wantMessage(t, err, []string{"injected", `0 of the 2 bytes of "b"`, "canceled"}[i])
		if got := readTree(t, dir); !maps.Equal(got, old) || w.Files != nil {
			t.Errorf("%v: reported %q and left %q", err, w.Files, got)
		}
	}
}

func TestWriteIsPrivateUnlessShared(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	for shared, mask := range map[bool]fs.FileMode{false: 0o700, true: 0o777} {
		dir := tree{"plain": ""}.write(t)
		_, err := Write(t.Context(), filepath.Join(dir, single), sourceAB(), WriteOptions{Shared: shared})
		check(t, err)
		usual, err := os.Stat(filepath.Join(dir, "plain"))
		check(t, err)
		got, err := os.Stat(filepath.Join(dir, single))
		if check(t, err); got.Mode() != usual.Mode()&mask {
			t.Errorf("mode is %v, want %v", got.Mode(), usual.Mode()&mask)
		}
	}
}
