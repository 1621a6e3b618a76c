package commit

import (
	"strings"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// differingReplicas returns the first names among the entries whose replicas'
// samples differ. The list is short, since it stays in the catalog.
func differingReplicas(shards []stored, entries []shard.Entry) []string {
	const mostNames, longestName = 16, 256
	seen := map[format.SampledPiece]format.Sample{}
	differing := map[format.NameHash]bool{}
	for i := range shards {
		for sample := range shards[i].info.Samples() {
			first, ok := seen[sample.Of]
			if !ok {
				seen[sample.Of] = sample
			} else if first != sample {
				differing[sample.Of.Name] = true
			}
		}
	}
	if len(differing) == 0 {
		return nil
	}
	var names []string
	for i := 0; i < len(entries) && len(names) < mostNames; i++ {
		name := entries[i].Name
		if !differing[format.HashName(name)] {
			continue
		}
		if len(name) > longestName {
			name = name[:longestName] + "..."
		}
		names = append(names, strings.ToValidUTF8(name, "?")) // it goes through JSON
	}
	return names
}
