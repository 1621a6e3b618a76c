package repocheck

import (
	"slices"
	"strings"
	"testing"
)

// layers lists the library's folders from the top down. A package may import its own
// layer and those below it, and never one above.
var layers = []string{
	"internal/cli",
	"checkpoint",
	"internal/job",
	"internal/run",
	"internal/data",
	"internal/store",
	"internal/format",
	"internal/base",
}

func within(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

// layerOf returns a package's place in layers, or -1.
func layerOf(path string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return within(path, layer) })
}

// mayImport says whether one of the library's packages may import another package.
// Paths of this module are given without its prefix.
func mayImport(from, to string) bool {
	switch {
	case within(to, "internal/testkit"):
		return from == "checkpoint/checkpointtest"
	case within(from, "internal/driver") && within(to, "internal"):
		return within(to, "internal/driver") || within(to, "internal/base")
	case within(to, "internal/driver"):
		return within(from, "tier")
	case within(from, "internal/format") && slices.Contains([]string{"tier", "context", "os"}, to):
		return false // it turns values into bytes, and leaves I/O to internal/store
	}
	return layerOf(to) < 0 || layerOf(from) <= layerOf(to)
}

func TestLayersImportOnlyDownwards(t *testing.T) {
	listing := goCommand(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./checkpoint/...", "./internal/...", "./tier/...", "./shard/...")
	for line := range strings.Lines(strings.ReplaceAll(listing, module, "")) {
		paths := strings.Fields(line)
		from := paths[0]
		if within(from, "internal/testkit") {
			continue
		}
		if within(from, "internal") && !within(from, "internal/driver") && layerOf(from) < 0 {
			t.Errorf("%s is in no layer", from)
		}
		for _, to := range paths[1:] {
			if !mayImport(from, to) {
				t.Errorf("%s imports %s", from, to)
			}
		}
	}
}
