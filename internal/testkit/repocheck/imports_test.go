package repocheck

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/cairnckpt/cairn/"

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = root
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

// These are the rules for the public packages: a program links no SDK that it does not
// use, and the examples use only what a user can. The internal packages' rules are in
// layers_test.go.
func TestImportsRunOneWay(t *testing.T) {
	rules := []struct{ from, forbidden, field string }{
		{`^(checkpoint|shard|shard/safetensors|tier/dir)$`, `Azure/|/aws/|prometheus|cobra|^testing$`, "Deps"},
		{`^tier/azure$`, `/aws/`, "Deps"},
		{`^tier/s3$`, `Azure/`, "Deps"},
		{`^(retention|shard|tier)$`, module, "Deps"},
		{`^examples/`, module + `internal/`, "Imports"},
	}
	for line := range strings.Lines(goCommand(t, "list", "-f", `{{.ImportPath}}|{{join .Deps " "}}|{{join .Imports " "}}`, "./...")) {
		columns := strings.Split(strings.TrimPrefix(line, module), "|")
		imports := map[string]string{"Deps": columns[1], "Imports": columns[2]}
		for _, rule := range rules {
			if !regexp.MustCompile(rule.from).MatchString(columns[0]) {
				continue
			}
			forbidden := regexp.MustCompile(rule.forbidden)
			for path := range strings.FieldsSeq(imports[rule.field]) {
				if forbidden.MatchString(path) {
					t.Errorf("%s imports %s", columns[0], path)
				}
			}
		}
	}
}
