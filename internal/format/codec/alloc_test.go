//go:build !race

package codec

import "testing"

// The race detector makes sync.Pool, which zstd uses, drop items at random.
func TestNoSteadyStateAllocation(t *testing.T) {
	var p pair
	for _, s := range samples {
		src := s.generate(128 << 10)
		stored, id := p.encode(src, s.kind)
		dst := make([]byte, len(src))
		both := func() {
			p.Encode(dst, src, s.kind)
			if err := p.Decode(dst, stored, id); err != nil {
				t.Fatal(err)
			}
		}
		both() // zstd alternates between sets of tables, and makes each on first use
		if allocs := testing.AllocsPerRun(4, both); allocs > 0 {
			t.Errorf("%s: %v allocations", s.name, allocs)
		}
	}
}
