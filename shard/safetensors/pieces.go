package safetensors

// PyTorch's distributed checkpoints (DCP) can be written as safetensors, with files for each rank.
// A file then holds a box of each tensor under the tensor's name, and its metadata says where the
// box starts. Nothing records the shape of the whole tensor, or how many ranks there were.

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

const (
	dcpOffsetsKey = "DCP_SHARDING_INFO"
	dcpVersionKey = "DCP_VERSION"
)

// dropDCPKeys removes the metadata that describes pieces, and would be wrong of whole tensors.
func dropDCPKeys(metadata map[string]string) {
	maps.DeleteFunc(metadata, func(key, _ string) bool { return strings.HasPrefix(key, dcpOffsetsKey) || key == dcpVersionKey })
}

// dcpRank matches the name of a file that one rank has written.
var dcpRank = regexp.MustCompile(`^shard-(\d+)-(model-\d+-of-\d+\.safetensors)$`)

// piece is the box of a tensor that one file holds. Most tensors are one piece.
type piece struct {
	file   *file
	start  int64 // of its bytes in the file
	region region.Region
}

func (p piece) ReadAt(b []byte, off int64) (int, error) {
	if err := readAt(p.file.Name(), p.file, b, p.start+off); err != nil {
		return 0, err
	}
	return len(b), nil
}

// dcpOffsets has the first element of each box in a file, by name.
type dcpOffsets map[string]struct {
	First []int `json:"saved_offsets"`
}

func parseDCPOffsets(metadata map[string]string) (offsets dcpOffsets, err error) {
	if text, ok := metadata[dcpOffsetsKey]; ok {
		if err := json.Unmarshal([]byte(text), &offsets); err != nil {
			return nil, fmt.Errorf("its %s cannot be read: %w", dcpOffsetsKey, err)
		}
	}
	return offsets, nil
}

// addPiece adds a file's tensor to the set. First is where it starts in the whole tensor, and is
// nil unless the file is one of DCP's.
func (f *Files) addPiece(in *file, start int64, e shard.Entry, first []int) error {
	p := piece{in, start, region.Whole(e.Shape)}
	if first != nil {
		if len(first) != len(e.Shape) || slices.ContainsFunc(first, func(n int) bool { return n < 0 || n > 1<<48 }) {
			return fmt.Errorf("it puts %.200q, of shape %v, at %v", e.Name, e.Shape, first)
		}
		p.region.Offset, e.Shape = first, slices.Clone(e.Shape)
		for d := range first {
			e.Shape[d] += first[d]
		}
	}
	t, known := f.tensors[e.Name]
	switch {
	case !known:
		f.tensors[e.Name] = &stored{entry: e, pieces: []piece{p}, boxed: first != nil}
	case first == nil || !t.boxed:
		return fmt.Errorf("duplicate name %.200q, also in %s: the set is ambiguous, so open one file, or choose a variant", e.Name, t.pieces[0].file.name)
	case e.DType != t.entry.DType || len(e.Shape) != len(t.entry.Shape):
		return fmt.Errorf("its piece of %.200q has another type or other dimensions than the one in %s", e.Name, t.pieces[0].file.name)
	default:
		t.pieces = append(t.pieces, p)
		for d := range e.Shape {
			t.entry.Shape[d] = max(t.entry.Shape[d], e.Shape[d])
		}
	}
	return nil
}

// stored is a tensor of the set.
type stored struct {
	entry  shard.Entry
	pieces []piece
	boxed  bool // its pieces are DCP's, and its shape is as far as they reach
}

// putTogether checks that the pieces of a boxed tensor cover it once, and gives it its size.
func (t *stored) putTogether() error {
	e := &t.entry
	if err := region.CheckShape(e.Shape); err != nil {
		return fmt.Errorf("%.200q: %w", e.Name, err)
	}
	e.Size = e.DType.Size(region.Volume(e.Shape))
	regions := make([]region.Region, len(t.pieces))
	for i, p := range t.pieces {
		if err := p.region.CheckPacked(e.Shape, e.DType.Bits()); err != nil {
			return fmt.Errorf("%.200q in %s: %w", e.Name, p.file.name, err)
		}
		regions[i] = p.region
	}
	switch flaw := region.FindFlaw(e.Shape, regions); {
	case flaw == nil:
		return nil
	case len(flaw.Holders) == 0:
		return fmt.Errorf("its files are PyTorch DCP's pieces, and none has element %v of %.200q: the file of some rank is missing", flaw.At, e.Name)
	default:
		return fmt.Errorf("%s and %s both have element %v of %.200q: remove the files of the stale save",
			t.pieces[flaw.Holders[0]].file.name, t.pieces[flaw.Holders[1]].file.name, flaw.At, e.Name)
	}
}

// hasPieces reports whether any tensor is put together from several files.
func (f *Files) hasPieces() bool {
	return slices.ContainsFunc(f.entries, func(e shard.Entry) bool { return len(f.tensors[e.Name].pieces) > 1 })
}

// withoutRanks returns the sorted names of files, with those of DCP's ranks merged. A rank writes
// only the numbered files of which it holds some tensor.
func withoutRanks(names []string) []string {
	merged := make([]string, len(names))
	for i, name := range names {
		merged[i] = dcpRank.ReplaceAllString(name, "shard-*-$2")
	}
	slices.Sort(merged)
	return slices.Compact(merged)
}
