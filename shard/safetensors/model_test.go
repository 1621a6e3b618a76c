package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/shard"
)

// These tests are about whole model directories: variants, DCP's pieces and side files.

func TestADirectoryGivesItsDefaultWeightsOrTheVariantAskedFor(t *testing.T) {
	full, half := bytesFile("w", "full"), bytesFile("w", "half")
	indexOf := func(file string) string { return `{"weight_map": {"w": "` + file + `"}}` }
	for name, files := range map[string]tree{
		"single files": {single: full, "model.fp16.safetensors": half},
		"an indexed variant": {
			single: full, "model.fp16-00001-of-00001.safetensors": half,
			"model.safetensors.index.fp16.json": indexOf("model.fp16-00001-of-00001.safetensors"),
		},
		"both indexed, in the older style": {
			"model-00001-of-00001.safetensors": full, indexName: indexOf("model-00001-of-00001.safetensors"),
			"model-00001-of-00001.fp16.safetensors": half, "model.safetensors.fp16.index.json": indexOf("model-00001-of-00001.fp16.safetensors"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := files.write(t)
			for variant, want := range map[string]string{"": "full", "fp16": "half"} {
				f, err := OpenVariant(dir, variant)
				check(t, err)
				if got, left := contents(t, f)["w"], f.LeftOut(); got != want || len(left) != 1 || strings.Contains(left[0], "fp16") != (variant == "") {
					t.Errorf("variant %q has %q, and leaves out %q", variant, got, left)
				}
				check(t, f.Close())
			}
			_, err := OpenVariant(dir, "bf16")
			wantMessage(t, err, `no variant "bf16"`, `["fp16"]`)
		})
	}
}

func TestADotInANameDoesNotMakeAVariant(t *testing.T) {
	a, b := bytesFile("a", "1"), bytesFile("b", "2")
	for _, files := range []tree{{single: a, "model.head.safetensors": b}, {"layer.0.safetensors": a, "layer.1.safetensors": b}} {
		if got := contents(t, open(t, files.write(t))); len(got) != 2 {
			t.Errorf("%v gives %q", slices.Collect(maps.Keys(files)), got)
		}
	}
}

func TestOnlyAVariantMayBeUnreadable(t *testing.T) {
	a, b := bytesFile("a", "1"), bytesFile("b", "2")
	if left := open(t, tree{single: a, "model.fp16.safetensors": "a pointer"}.write(t)).LeftOut(); len(left) != 1 {
		t.Errorf("left out %q", left)
	}
	_, err := Open(tree{single: a, "layer.1.safetensors": b[:len(b)-1]}.write(t))
	wantMessage(t, err, "layer.1.safetensors")
	_, err = Open(tree{single: a, "lora.v1.safetensors": b, "lora.v2.safetensors": b}.write(t))
	wantMessage(t, err, "lora.v1.safetensors", "lora.v2.safetensors")
}

func TestTheWeightsAreNamedAsTheirLoaderExpects(t *testing.T) {
	adapter, both := SideFiles{"adapter_config.json": {}}, SideFiles{"adapter_config.json": {}, configName: {}}
	for _, c := range []struct {
		side         SideFiles
		tensor, want string
	}{{adapter, "w", "adapter_model.safetensors"}, {both, "base_model.w", "adapter_model.safetensors"}, {both, "w", single}} {
		src, dir := open(t, tree{single: bytesFile(c.tensor, "1")}.write(t)), t.TempDir()
		_, err := WriteDirectory(t.Context(), dir, src, c.side, WriteOptions{Metadata: map[string]string{dcpOffsetsKey: "?"}})
		check(t, err)
		open(t, filepath.Join(dir, c.want))
	}
}

func TestWeightsInOtherFormatsAreNamedAsLeftOut(t *testing.T) {
	f := open(t, tree{single: bytesFile("w", "1"), "pytorch_model.bin": "", "original/consolidated.00.pth": "", "training_args.bin": ""}.write(t))
	if left := f.LeftOut(); !slices.Equal(left, []string{"original/consolidated.00.pth", "pytorch_model.bin"}) {
		t.Errorf("left out %q", left)
	}
}

func rankName(rank int) string {
	return fmt.Sprintf("shard-%05d-model-00001-of-00001.safetensors", rank+1)
}

// rankFile holds a box of the bytes "w", as one of DCP's ranks writes it.
func rankFile(offset, shape, data string) string {
	metadata := `"__metadata__":{"format":"pt","DCP_VERSION":"1.0","DCP_SHARDING_INFO":"{\"w\": {\"saved_offsets\": ` + offset + `}}"}`
	return encode(object(metadata, member("w", shard.U8, shape, 0, len(data))), data)
}

// quarters is the matrix abcd/efgh/ijkl, on four ranks and one that has no rows.
func quarters() tree {
	return tree{
		rankName(0): rankFile("[0, 0]", "[2,2]", "abef"), rankName(1): rankFile("[0, 2]", "[2,2]", "cdgh"),
		rankName(2): rankFile("[2, 0]", "[1,2]", "ij"), rankName(3): rankFile("[2, 2]", "[1,2]", "kl"),
		rankName(4): rankFile("[3, 0]", "[0,2]", ""),
	}
}

func TestDCPsPiecesArePutTogether(t *testing.T) {
	f := open(t, quarters().write(t))
	whole, middle := make([]byte, 12), make([]byte, 4)
	check(t, f.Load(t.Context(), shard.State{"w": shard.Replicated(shard.Mem(whole), 3, 4)}))
	check(t, f.Load(t.Context(), shard.State{"w": shard.Tensor([]int{3, 4}, shard.Piece{Data: shard.Mem(middle), Offset: []int{1, 1}, Shape: []int{2, 2}})}))
	if string(whole) != "abcdefghijkl" || string(middle) != "fgjk" || f.Entries()[0].Size != 12 {
		t.Errorf("loaded %s and %s of %+v", whole, middle, f.Entries())
	}
	if metadata := f.Metadata(); len(metadata) != 1 || !strings.Contains(f.Warning(), "5 of a job's ranks") {
		t.Errorf("the metadata is %q, and the warning %q", metadata, f.Warning())
	}
}

func TestDCPsPiecesMustFit(t *testing.T) {
	for says, change := range map[string]func(tree){
		"none has element [0 2]":  func(files tree) { delete(files, rankName(1)) },
		"both have element [2 2]": func(files tree) { files[rankName(5)] = files[rankName(3)] },
		"other dimensions":        func(files tree) { files[rankName(3)] = rankFile("[2]", "[2]", "kl") },
		"at [-1 0]":               func(files tree) { files[rankName(3)] = rankFile("[-1, 0]", "[1,2]", "kl") },
		"cannot be read":          func(files tree) { files[rankName(3)] = rankFile("?", "[1,2]", "kl") },
		"00002-of-00002.safetensors is missing": func(files tree) {
			clear(files)
			files["shard-00001-model-00001-of-00002.safetensors"] = rankFile("[0]", "[1]", "a")
		},
	} {
		files := quarters()
		change(files)
		_, err := Open(files.write(t))
		if wantMessage(t, err, says); !errors.Is(err, ErrMalformed) {
			t.Errorf("%v is not ErrMalformed", err)
		}
	}
}

func TestOneFileOfASetComesWithAWarning(t *testing.T) {
	a, b := bytesFile("a", "1"), bytesFile("b", "2")
	dir := tree{
		part1: a, "first.safetensors": a, "second.safetensors": b, "alone.safetensors": a, "model-00001-of-00001.safetensors": a,
		indexName:   `{"weight_map": {"a": "first.safetensors", "b": "second.safetensors"}}`,
		rankName(0): rankFile("[0]", "[1]", "a"), "renamed.safetensors": rankFile("[1]", "[1]", "b"),
	}.write(t)
	for name, want := range map[string]string{
		part1: "one file of a set", "first.safetensors": "one file of a set", rankName(0): "one rank's", "renamed.safetensors": "one rank's",
		"alone.safetensors": "", "model-00001-of-00001.safetensors": "", indexName: "",
	} {
		if got := open(t, filepath.Join(dir, name)).Warning(); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s warns %q, want %q", name, got, want)
		}
	}
}

func TestWhichFilesAreSideFiles(t *testing.T) {
	dir := tree{
		"config.json": "c", "tokenizer.model.v3": "t", "LICENSE": "l", "1_Pooling/config.json": "p", "huge.json": "",
		single: "", indexName: "", "pytorch_model.bin": "", ".env": "", "plot.png": "", "checkpoint-500/config.json": "",
	}.write(t)
	check(t, os.Truncate(filepath.Join(dir, "huge.json"), maxSideFile+1))
	files, leftOut, err := ReadSideFiles(dir)
	check(t, err)
	want := SideFiles{"config.json": []byte("c"), "tokenizer.model.v3": []byte("t"), "LICENSE": []byte("l"), "1_Pooling/config.json": []byte("p")}
	if diff := cmp.Diff(want, files); diff != "" || !slices.Equal(leftOut, []string{"huge.json", "plot.png"}) {
		t.Errorf("left out %q, and read (-want +got):\n%s", leftOut, diff)
	}
}

func TestWriteDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "model")
	side := SideFiles{"config.json": []byte(`{"dtype": "float32",  "text": {"torch_dtype":"float32"}, "x_dtype": "float32"}`), "1_Pooling/a.json": []byte("a")}
	_, err := WriteDirectory(t.Context(), dir, sourceAB(), side, WriteOptions{DType: shard.BF16})
	check(t, err)
	files := readTree(t, dir)
	if want := `{"dtype": "bfloat16",  "text": {"torch_dtype":"bfloat16"}, "x_dtype": "float32"}`; files["config.json"] != want || len(files) != 4 || files[indexName] == "" {
		t.Errorf("wrote %q", files)
	}
	f := open(t, dir)
	if f.Metadata()["format"] != "pt" || len(f.Entries()) != 2 {
		t.Errorf("it has %v and %v", f.Metadata(), f.Entries())
	}
	check(t, f.Close()) // Windows removes no file that is open.

	side["1_Pooling/a.json"] = []byte("b")
	check(t, errors.Join(os.Remove(filepath.Join(dir, single)), os.Remove(filepath.Join(dir, indexName))))
	if _, err := WriteDirectory(t.Context(), dir, sourceAB(), side, WriteOptions{}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing over side files gave %v", err)
	}
	_, err = WriteDirectory(t.Context(), dir, sourceAB(), side, WriteOptions{Overwrite: true})
	check(t, err)
	if again, _, _ := ReadSideFiles(dir); !cmp.Equal(again, side) {
		t.Errorf("the side files are %q", again)
	}
}

func TestAnAdapterKeepsTheNameThatItsLoaderWants(t *testing.T) {
	dir := t.TempDir()
	_, err := WriteDirectory(t.Context(), dir, sourceAB(), SideFiles{"adapter_config.json": nil}, WriteOptions{})
	if check(t, err); readTree(t, dir)["adapter_model.safetensors"] == "" {
		t.Errorf("wrote %q", readTree(t, dir))
	}
}

func TestReadSideFilesFollowsLinksAndRefusesABrokenOne(t *testing.T) {
	dir := tree{"blobs/0": "{}"}.write(t)
	blob := filepath.Join(dir, "blobs", "0")
	if err := os.Symlink(blob, filepath.Join(dir, "config.json")); err != nil {
		t.Skip(err)
	}
	if files, _, err := ReadSideFiles(dir); err != nil || string(files["config.json"]) != "{}" {
		t.Errorf("read %q, %v", files, err)
	}
	if err := os.Remove(blob); err != nil {
		t.Fatal(err)
	}
	if _, _, err := ReadSideFiles(dir); err == nil || !strings.Contains(err.Error(), "config.json") {
		t.Errorf("a broken link gives %v", err)
	}
}

func TestNoSideFileLeadsOutsideTheDirectory(t *testing.T) {
	top := tree{"model/keep": "", "outside/keep": ""}.write(t)
	dir := filepath.Join(top, "model")
	names := []string{"../outside/x", filepath.Join(top, "outside", "x"), `..\outside\x`, "a/../../outside/x", "C:x", "", ".", ".git/config", single, indexName}
	_ = os.Symlink(filepath.Join(top, "outside"), filepath.Join(dir, "link")) // Some systems cannot, and Wine only pretends to.
	if _, err := os.Readlink(filepath.Join(dir, "link")); err == nil {
		names = append(names, "link/x", "link/deeper/x")
	}

	for _, name := range names {
		if _, err := WriteDirectory(t.Context(), dir, sourceAB(), SideFiles{name: []byte("x")}, WriteOptions{Overwrite: true}); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
	inside, _ := os.ReadDir(dir)
	if outside := readTree(t, filepath.Join(top, "outside")); len(outside) != 1 || len(inside) > 2 {
		t.Errorf("wrote %q and %v", outside, inside)
	}
}

func TestWriteConvertsAndRenames(t *testing.T) {
	// The first two lie half-way between numbers of BF16. The third is a NaN whose top bits alone are an infinity.
	var floats []byte
	for _, bits := range []uint32{0x3f808000, 0x3f818000, 0x7f800001, math.Float32bits(math.MaxFloat32)} {
		floats = append(floats, byte(bits), byte(bits>>8), byte(bits>>16), byte(bits>>24))
	}
	src := open(t, tree{single: encode(object(
		member("m.w", shard.F32, "[4]", 0, 16), member("m.q.weight_scale", shard.F32, "[]", 16, 20),
		member("m.q.weight", shard.F8E4M3, "[1]", 20, 21), member("n", shard.U8, "[1]", 21, 22),
	), string(floats)+"SCALqn")}.write(t))
	path := filepath.Join(t.TempDir(), single)
	_, err := Write(t.Context(), path, src, WriteOptions{DType: shard.BF16, Rename: func(name string) string { return strings.TrimPrefix(name, "m.") }})
	check(t, err)
	want := map[string]string{"w": "\x80\x3f\x82\x3f\xff\x7f\x80\x7f", "q.weight_scale": "SCAL", "q.weight": "q", "n": "n"}
	if got := contents(t, open(t, path)); !maps.Equal(got, want) {
		t.Errorf("wrote %q", got)
	}

	_, err = Write(t.Context(), path, src, WriteOptions{Overwrite: true, Rename: func(string) string { return "x" }})
	wantMessage(t, err, `would be called "x"`)
	_, err = Write(t.Context(), path, src, WriteOptions{Overwrite: true, DType: shard.F8E4M3})
	wantMessage(t, err, "must be F16")
}
