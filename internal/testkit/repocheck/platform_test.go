package repocheck

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"
)

// listed is a package as `go list` describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string

	checked map[string]*types.Package
}

func (p listed) Import(path string) (*types.Package, error) {
	if vendored, ok := p.ImportMap[path]; ok {
		path = vendored
	}
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	return p.checked[path], nil
}

// Compiling for another platform takes a minute with a cold cache. Checking the
// types, without the function bodies of dependencies, finds the same mistakes.
func TestItTypeChecksOnOtherPlatforms(t *testing.T) {
	fset, parsed := token.NewFileSet(), map[string]*ast.File{}
	for _, platform := range []string{"linux/arm64", "darwin/arm64", "windows/amd64"} {
		goos, goarch, _ := strings.Cut(platform, "/")
		t.Setenv("GOOS", goos)
		t.Setenv("GOARCH", goarch)
		t.Setenv("CGO_ENABLED", "0")
		checked := map[string]*types.Package{}
		list := json.NewDecoder(strings.NewReader(goCommand(t, "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap", "./...")))
		for list.More() { // dependencies come first
			p := listed{checked: checked}
			if err := list.Decode(&p); err != nil {
				t.Fatal(err)
			}
			var files []*ast.File
			for _, name := range p.GoFiles {
				path := filepath.Join(p.Dir, name)
				if parsed[path] == nil {
					file, err := parser.ParseFile(fset, path, nil, parser.SkipObjectResolution)
					if err != nil {
						t.Fatal(err)
					}
					parsed[path] = file
				}
				files = append(files, parsed[path])
			}
			config := types.Config{Importer: p, Sizes: types.SizesFor("gc", goarch), IgnoreFuncBodies: !strings.HasPrefix(p.ImportPath, module)}
			var err error
			if checked[p.ImportPath], err = config.Check(p.ImportPath, fset, files, nil); err != nil {
				t.Fatalf("%s: %v", platform, err)
			}
		}
		if checked[module+"cmd/cairn"] == nil {
			t.Errorf("%s: the command was not checked", platform)
		}
	}
}
