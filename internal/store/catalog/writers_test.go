package catalog

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	modulePath  = "github.com/cairnckpt/cairn"
	catalogPath = modulePath + "/internal/store/catalog"
)

func TestOnlyTheProtocolWritesToACatalog(t *testing.T) {
	packages := listPackages(t)
	loader := newLoader(packages)
	for _, p := range packages {
		if p.ImportPath != catalogPath && !slices.Contains(p.Deps, catalogPath) {
			continue
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			files = append(files, loader.parse(t, filepath.Join(p.Dir, name), nil))
		}
		for _, at := range loader.writes(t, p.ImportPath, files) {
			name := filepath.Base(at.Filename)
			if p.ImportPath != catalogPath || name != "protocol.go" && name != "codec.go" {
				t.Errorf("%s writes to a catalog; make the change a method in protocol.go", at)
			}
		}
	}

	t.Run("the check finds writes", func(t *testing.T) {
		for statement, isWrite := range map[string]bool{
			"c.Phase = catalog.Closed":             true,
			"c.Generation++":                       true,
			"c.Launch.World = 2":                   true,
			"c.Latest().Damage = ``":               true,
			"c.WriteFeatures = nil":                true,
			"*c = catalog.Catalog{}":               true,
			"rows := c.Rows; rows[0] = row":        true,
			"rows := c.Rows; rows[0].Step += 1":    true,
			"row.Pins[0].Name = ``":                true,
			"delete(c.Rows[0].Metrics, `loss`)":    true,
			"slices.Reverse(c.Rows)":               true,
			"row.Step = 1":                         false,
			"row = catalog.Row{Step: c.Floor.Seq}": false,
			"slices.Reverse(slices.Clone(c.Rows))": false,
		} {
			source := `package p; import ("slices"; "` + catalogPath + `"); var _ = slices.Clone[[]int]
				func f(c *catalog.Catalog, row catalog.Row) { ` + statement + ` }`
			file := loader.parse(t, "p.go", source)
			if found := len(loader.writes(t, "p", []*ast.File{file})) > 0; found != isWrite {
				t.Errorf("%s: found a write: %v", statement, found)
			}
		}
	})
}

type listedPackage struct {
	ImportPath, Dir, Export string
	GoFiles, Deps           []string
}

// listPackages compiles the module, and returns its packages and all that they import.
func listPackages(t *testing.T) []listedPackage {
	cmd := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-json=ImportPath,Dir,Export,GoFiles,Deps", modulePath+"/...")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	var packages []listedPackage
	for d := json.NewDecoder(bytes.NewReader(out)); d.More(); {
		var p listedPackage
		if err := d.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, p)
	}
	return packages
}

// loader type-checks source files against the compiled packages that they import.
type loader struct {
	fset     *token.FileSet
	importer types.Importer
}

func newLoader(packages []listedPackage) loader {
	exports := map[string]string{}
	for _, p := range packages {
		exports[p.ImportPath] = p.Export
	}
	fset := token.NewFileSet()
	return loader{fset, importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}
}

func (l loader) parse(t *testing.T, name string, source any) *ast.File {
	file, err := parser.ParseFile(l.fset, name, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// writes returns the places at which a package's files write to a catalog.
func (l loader) writes(t *testing.T, path string, files []*ast.File) []token.Position {
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Selections: map[*ast.SelectorExpr]*types.Selection{}}
	if _, err := (&types.Config{Importer: l.importer}).Check(path, l.fset, files, info); err != nil {
		t.Fatal(err)
	}
	var found []token.Position
	for _, file := range files {
		for node := range ast.Preorder(file) {
			var targets []ast.Expr
			inPlace := false
			switch node := node.(type) {
			case *ast.AssignStmt:
				targets = node.Lhs
			case *ast.IncDecStmt:
				targets = []ast.Expr{node.X}
			case *ast.CallExpr:
				if changesFirstArgument(types.ExprString(node.Fun)) {
					targets, inPlace = node.Args[:1], true
				}
			}
			for _, target := range targets {
				if inCatalog(info, target, inPlace) {
					found = append(found, l.fset.Position(target.Pos()))
				}
			}
		}
	}
	return found
}

func changesFirstArgument(function string) bool {
	prefixes := []string{"slices.Compact", "slices.Delete", "slices.Insert", "slices.Replace", "slices.Reverse", "slices.SortFunc", "slices.SortStable", "maps.Copy", "maps.Delete"}
	return slices.Contains([]string{"clear", "copy", "delete"}, function) ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(function, prefix) })
}

// inCatalog reports whether a write to e may change a catalog. It may if e is part of a
// Catalog, or is part of a Row and is reached through a pointer, a slice or a map. A write
// to a plain field of a Row variable only changes that copy. Indirect says that the write is
// to something that e refers to, and not to e itself.
func inCatalog(info *types.Info, e ast.Expr, indirect bool) bool {
	switch e := ast.Unparen(e).(type) {
	case *ast.StarExpr:
		return isNamed(info.TypeOf(e), "Catalog") || isNamed(info.TypeOf(e), "Row") || inCatalog(info, e.X, true)
	case *ast.IndexExpr:
		return isNamed(info.TypeOf(e), "Row") || inCatalog(info, e.X, true)
	case *ast.SliceExpr:
		return inCatalog(info, e.X, true)
	case *ast.SelectorExpr:
		field := info.Selections[e]
		if field == nil {
			return false
		}
		indirect = indirect || field.Indirect()
		owner := field.Recv()
		if pointer, ok := owner.(*types.Pointer); ok {
			owner = pointer.Elem()
		}
		isRow := isNamed(owner, "Row") || isNamed(owner, "ManifestRow")
		return isNamed(owner, "Catalog") || isRow && indirect || inCatalog(info, e.X, indirect)
	}
	return false
}

func isNamed(t types.Type, name string) bool { return types.TypeString(t, nil) == catalogPath+"."+name }
