package safetensors

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/shard"
)

var badFiles = func() map[string]struct{ content, want string } {
	good := bytesFile("a", "1234")
	u8 := func(name string, from, to int) string { return member(name, shard.U8, "[2]", from, to) }
	shaped := func(dtype shard.DType, shape string) string {
		return encode(object(member("a", dtype, shape, 0, 2)), "12")
	}
	return map[string]struct{ content, want string }{
		"empty":                 {"", "empty"},
		"cut in the length":     {good[:5], "truncated"},
		"cut in the header":     {good[:20], "truncated"},
		"cut in the data":       {good[:len(good)-1], "truncated"},
		"cut, with pickle size": {encode("{"+strings.Repeat(" ", 0x27f), "")[:100], "truncated"},
		"zeros":                 {strings.Repeat("\x00", 64), "zeros"},
		"LFS":                   {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"},
		"pickle":                {"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "pickle"},
		"small pickle":          {"\x80\x04\x95\x05\x00\x00\x00\x00\x00\x00\x00K\x01.", "pickle"},
		"zip":                   {"PK\x03\x04\x00\x00\x08\x08\x00\x00", "zip archive, as torch.save writes around a pickle: `python -m cairnckpt import`"},
		"GGUF":                  {"GGUF\x03\x00\x00\x00{\x00\x00\x00", "GGUF"},
		"gzip":                  {"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03", "compressed"},
		"HTML":                  {"\n<!DOCTYPE html><html></html>", "HTML"},
		"index":                 {indexAB, "must end in .json"},
		"oversized header":      {"\x01\xe1\xf5\x05\x00\x00\x00\x00{}", "limit of 100 MB"},
		"largest length":        {"\xff\xff\xff\xff\xff\xff\xff\xff{}", "limit of 100 MB"},
		"no object":             {encode("[]", ""), "no JSON header"},
		"bad JSON":              {encode(`{"a" 1}`, ""), "JSON"},
		"open JSON":             {encode(`{"a":{`, ""), "truncated"},
		"text after JSON":       {encode(`{}{}`, ""), "more text follows"},
		"bad UTF-8":             {bytesFile("\xff", "1"), "UTF-8"},
		"half a character":      {bytesFile(`\ud83d`, "1"), "half of a Unicode character"},
		"long name":             {bytesFile(strings.Repeat("a", 5000), "1"), "name is over the limit"},
		"overlap":               {encode(object(u8("a", 0, 2), u8("b", 1, 3)), "123"), `"a" and "b" overlap`},
		"hole":                  {encode(object(u8("a", 0, 2), u8("b", 3, 5)), "12345"), `hole of 1 bytes before "b"`},
		"trailing bytes":        {good + "xy", "2 trailing bytes"},
		"backwards":             {encode(object(u8("a", 2, 0)), "12"), "disagrees"},
		"duplicate":             {encode(object(u8("a", 0, 2), u8(`\u0061`, 2, 4)), "1234"), `duplicate name "a"`},
		"wrong size":            {shaped(shard.F32, "[2]"), "disagrees with its shape: F32[2] takes 8"},
		"half a byte":           {shaped(shard.F4, "[5]"), "does not end on a byte"},
		"unknown dtype":         {shaped("Q4", "[2]"), `dtype "Q4" is unknown`},
		"C128":                  {shaped(shard.C128, "[2]"), "unknown"},
		"negative":              {shaped(shard.U8, "[-1,-2]"), "-1 is not a whole number"},
		"null dimension":        {shaped(shard.U8, "[null]"), "null is not a whole number"},
		"null shape":            {shaped(shard.U16, "null"), "not an array"},
		"overflow":              {shaped(shard.U8, "[4294967296,4294967296]"), "over the limit"},
		"many dimensions":       {shaped(shard.U8, "["+strings.Repeat("1,", 40)+"2]"), "more than 32"},
		"no shape":              {encode(`{"a":{"dtype":"U8","data_offsets":[0,1]}}`, "1"), "needs a dtype, a shape"},
		"number in metadata":    {encode(`{"__metadata__":{"step":1}}`, ""), `"step": it is not a string`},
	}
}()

func wantMalformed(t *testing.T, path string, parts ...string) {
	t.Helper()
	_, err := Open(path)
	if !errors.Is(err, ErrMalformed) || errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v, want only ErrMalformed", err)
	}
	// The temporary directory is named after the test, and must not match.
	dir := filepath.Dir(filepath.Dir(path))
	wantMessage(t, errors.New(strings.ReplaceAll(err.Error(), dir, "")), parts...)
}

func TestOpenNamesWhatIsWrongWithAFile(t *testing.T) {
	for name, tc := range badFiles {
		t.Run(name, func(t *testing.T) {
			wantMalformed(t, filepath.Join(tree{single: tc.content}.write(t), single), single, tc.want)
		})
	}
}

func TestClaimedHeaderIsNotAllocated(t *testing.T) {
	dir := tree{single: "\x00\xe1\xf5\x05\x00\x00\x00\x00{}"}.write(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantMalformed(t, filepath.Join(dir, single), "truncated")
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 {
		t.Errorf("a file of 10 bytes took %d bytes to refuse", n)
	}
}

func TestOpenAcceptsUnusualHeaders(t *testing.T) {
	for name, tc := range map[string]struct {
		content string
		want    map[string]string
	}{
		"no tensors":    {encode("{}", ""), map[string]string{}},
		"null metadata": {bytesFile("a", "1", `"__metadata__":null`), map[string]string{"a": "1"}},
		"escapes":       {bytesFile(`\ud83d\ude00\\ud83d`, "1"), map[string]string{`😀\ud83d`: "1"}},
		"spaces and unknown fields": {
			encode(` { "" : {"x":[{}], "data_offsets": [ 0, 1 ], "shape": [ ], "dtype":"U8"} } `, "1"), map[string]string{"": "1"},
		},
		"out of order": {
			encode(object(member("b", shard.U8, "[1]", 1, 2), member("z", shard.F32, "[0,3]", 1, 1), member("a", shard.U8, "[1]", 0, 1)), "12"),
			map[string]string{"a": "1", "b": "2", "z": ""},
		},
	} {
		if diff := cmp.Diff(tc.want, contents(t, open(t, tree{single: tc.content}.write(t)))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func toUTF16(order binary.AppendByteOrder, text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestOpenFindsTheSet(t *testing.T) {
	a, b := bytesFile("a", "1"), bytesFile("b", "2")
	both := encode(object(member("a", shard.U8, "[1]", 0, 1), member("b", shard.U8, "[1]", 1, 2)), "12")
	indexed := func(text string) tree { return tree{indexName: text, part1: a, part2: b} }
	crlf := strings.ReplaceAll(indexAB, "\n", "\r\n")
	for name, files := range map[string]tree{
		"index":              indexed(indexAB),
		"BOM and CRLF":       indexed("\ufeff" + crlf),
		"UTF-16LE":           indexed(toUTF16(binary.LittleEndian, "\ufeff"+crlf)),
		"UTF-16BE":           indexed(toUTF16(binary.BigEndian, "\ufeff"+crlf)),
		"UTF-16 without BOM": indexed(toUTF16(binary.LittleEndian, crlf)),
		"index and a copy":   {indexName: indexAB, part1: a, part2: b, "consolidated.safetensors": both},
		"index of one file":  {indexName: `{"weight_map":{"a":"model.safetensors","b":"./model.safetensors"}}`, single: both},
		"unlisted tensor":    {"m.safetensors.index.fp16.json": `{"weight_map":{"a":"sub/x"}}`, "sub/x": both},
		"lone file":          {single: both, "config.json": "{}", "._" + single: "junk"},
		"numbered files":     {part1: a, part2: b},
		"numbered from zero": {"model-00000-of-00002.safetensors": a, part1: b},
		"disjoint files":     {"a.safetensors": a, "b.safetensors": b},
	} {
		t.Run(name, func(t *testing.T) {
			if got := contents(t, open(t, files.write(t))); !maps.Equal(got, map[string]string{"a": "1", "b": "2"}) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestOpenNamesWhatIsWrongWithASet(t *testing.T) {
	a, b := bytesFile("a", "1"), bytesFile("b", "2")
	naming := func(file string) tree { return tree{indexName: `{"weight_map":{"a":"` + file + `"}}`} }
	for name, tc := range map[string]struct {
		files tree
		want  []string
	}{
		"missing file":      {tree{indexName: indexAB, part1: a}, []string{indexName, part2, "missing"}},
		"missing tensor":    {tree{indexName: indexAB, part1: a, part2: bytesFile("c", "3")}, []string{`"b" in ` + part2, "lacks"}},
		"swapped files":     {tree{indexName: indexAB, part1: b, part2: a}, []string{`"a" in ` + part1, "lacks"}},
		"bad part":          {tree{indexName: indexAB, part1: a, part2: badFiles["LFS"].content}, []string{part2, "LFS"}},
		"parent":            {naming("x/../../a"), []string{indexName, "outside its directory"}},
		"absolute":          {naming("/a"), []string{indexName, "outside its directory"}},
		"no file name":      {naming(""), []string{"not a file name"}},
		"directory":         {tree{indexName: indexAB, part1 + "/x": ""}, []string{part1, "not a regular file"}},
		"empty index":       {tree{indexName: ""}, []string{indexName, "empty"}},
		"cut index":         {tree{indexName: indexAB[:50]}, []string{indexName, "truncated"}},
		"cut UTF-16":        {tree{indexName: "\xff\xfe{\x00}"}, []string{"truncated UTF-16"}},
		"LFS index":         {tree{indexName: badFiles["LFS"].content}, []string{indexName, "LFS"}},
		"not an index":      {tree{indexName: `{"layers":2}`}, []string{"weight_map"}},
		"listed twice":      {tree{indexName: `{"weight_map":{"a":"x","a":"y"}}`}, []string{`duplicate name "a"`}},
		"several indexes":   {tree{indexName: indexAB, "b" + indexName: indexAB}, []string{"several indexes", "b" + indexName}},
		"index and single":  {tree{indexName: indexAB, part1: a, part2: b, single: a}, []string{"ambiguous", single}},
		"name in two files": {tree{single: a, "consolidated.safetensors": a}, []string{`duplicate name "a"`, single, "consolidated"}},
		"missing part":      {tree{part2: b}, []string{part1 + " is missing"}},
		"two sets":          {tree{part1: a, part2: b, "model-00003-of-00003.safetensors": ""}, []string{"more than one set"}},
		"parts and single":  {tree{part1: a, part2: b, single: bytesFile("c", "3")}, []string{"more than one set"}},
		"nothing":           {tree{}, []string{"no .safetensors file"}},
		"only a pickle":     {tree{"pytorch_model.bin": ""}, []string{"pytorch_model.bin is in another format"}},
		"DCP's own files":   {tree{".metadata": "", "__0_0.distcp": ""}, []string{"python -m cairnckpt import"}},
		"only in folders":   {tree{"unet/" + single: a}, []string{"such as unet/" + single}},
		"top of the cache":  {tree{"snapshots/0a/" + single: a}, []string{"under its snapshots"}},
	} {
		t.Run(name, func(t *testing.T) { wantMalformed(t, tc.files.write(t)+string(filepath.Separator), tc.want...) })
	}
	if _, err := Open(filepath.Join(t.TempDir(), single)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing path gives %v", err)
	}
}

func TestOpenFollowsLinksInTheHubCache(t *testing.T) {
	dir := tree{"blobs/0": indexAB, "blobs/1": bytesFile("a", "1"), "blobs/2": bytesFile("b", "2"), "snapshots/0a/config.json": "{}"}.write(t)
	snapshot := filepath.Join(dir, "snapshots", "0a")
	for blob, name := range map[string]string{"0": indexName, "1": part1, "2": part2} {
		if err := os.Symlink(filepath.Join("..", "..", "blobs", blob), filepath.Join(snapshot, name)); err != nil {
			t.Skip(err)
		}
	}
	for _, path := range []string{snapshot, filepath.Join(snapshot, indexName)} {
		if got := contents(t, open(t, path)); !maps.Equal(got, map[string]string{"a": "1", "b": "2"}) {
			t.Errorf("%s holds %q", path, got)
		}
	}
}

func TestMetadataKeepsDisagreements(t *testing.T) {
	f := open(t, tree{
		"a.safetensors": bytesFile("a", "1", `"__metadata__":{"format":"pt","n":"1","n@b.safetensors":"taken"}`),
		"b.safetensors": bytesFile("b", "2", `"__metadata__":{"format":"pt","n":"2","only":""}`),
		"c.safetensors": bytesFile("c", "3", `"__metadata__":{"n":"3"}`),
	}.write(t))
	want := map[string]string{
		"format": "pt", "only": "", "n": "1", "n@c.safetensors": "3",
		"n@b.safetensors": "taken", "n@b.safetensors@b.safetensors": "2",
	}
	if diff := cmp.Diff(want, f.Metadata()); diff != "" {
		t.Error(diff)
	}
}
