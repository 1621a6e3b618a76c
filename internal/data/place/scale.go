package place

import (
	"fmt"
	"strings"

	"github.com/cairnckpt/cairn/shard"
)

// Unscaled has a sentence for each FP8 tensor that a plan converts while it leaves out the scale
// that is stored beside it. Conversion changes only the type of the bits, so such a tensor does
// not hold the model's weights.
func (p *Plan) Unscaled(entries []shard.Entry) (warnings []string) {
	var loaded map[int]bool
	for i, t := range p.Targets {
		e := &entries[t.Entry]
		if e.DType.Bits() != 8 || e.DType == t.data.DType() || i > 0 && p.Targets[i-1].Entry == t.Entry {
			continue
		}
		if loaded == nil {
			loaded = map[int]bool{}
			for _, t := range p.Targets {
				loaded[t.Entry] = true
			}
		}
		if scale, ok := scaleOf(entries, e); ok && !loaded[scale] {
			warnings = append(warnings, fmt.Sprintf("%.200q is converted from %s without its scale, %.200q: load that too, and apply it",
				e.Name, e.DType, entries[scale].Name))
		}
	}
	return warnings
}

// Scales returns the indexes of the entries that are the scales of FP8 tensors.
func Scales(entries []shard.Entry) map[int]bool {
	scales := map[int]bool{}
	for i := range entries {
		if e := &entries[i]; strings.HasPrefix(string(e.DType), "F8") {
			if scale, ok := scaleOf(entries, e); ok {
				scales[scale] = true
			}
		}
	}
	return scales
}

// scaleOf looks for a tensor's scale under the names that quantised models give to one.
func scaleOf(entries []shard.Entry, e *shard.Entry) (int, bool) {
	module := strings.TrimSuffix(e.Name, "weight")
	for _, name := range []string{e.Name + "_scale_inv", e.Name + "_scale", e.Name + ".scale", module + "scale", module + "scale_weight"} {
		if i, ok := Find(entries, name, e.Owner); ok {
			return i, true
		}
	}
	return 0, false
}
