package ledger

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheLedgerHasNoLockClockOrIO(t *testing.T) {
	impure := regexp.MustCompile(`"(context|io|os|sync|sync/atomic|math/rand/v2)"|/tier"|\btime\.(Now|Since|Until|Sleep|After)\(|slog\.Logger|\bgo (func|\w+[.(])`)
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if found := impure.Find(source); found != nil && !strings.HasSuffix(file, "_test.go") {
			t.Errorf("%s uses %s", file, found)
		}
	}
}
