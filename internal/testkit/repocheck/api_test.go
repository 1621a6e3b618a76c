package repocheck

import (
	"flag"
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	root    = "../../.."
	listing = root + "/api.txt"
)

var update = flag.Bool("update", false, "add new exports to api.txt")

// publicPackages parses each package that users can import, with its tests.
func publicPackages(t *testing.T) []*doc.Package {
	fset, files := token.NewFileSet(), map[string][]*ast.File{}
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && slices.Contains([]string{"internal", "testdata", "examples", "example", "bench", "cmd", ".cache", ".git"}, d.Name()) {
			return filepath.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(fset, path, nil, parser.ParseComments)
		dir := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(path)), root+"/")
		files[dir] = append(files[dir], file)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	var packages []*doc.Package
	for dir, files := range files {
		p, err := doc.NewFromFiles(fset, files, dir)
		if err != nil {
			t.Fatal(err)
		}
		if p.Name != "main" {
			packages = append(packages, p)
		}
	}
	return packages
}

// exports returns a line for each thing that a program can depend on.
func exports(p *doc.Package) (lines []string, examples int) {
	add := func(line string) { lines = append(lines, p.ImportPath+": "+strings.TrimSpace(line)) }
	values := func(groups ...[]*doc.Value) {
		for _, group := range slices.Concat(groups...) {
			for i, spec := range group.Decl.Specs {
				for _, name := range spec.(*ast.ValueSpec).Names {
					add(group.Decl.Tok.String() + " " + name.Name + constant(group.Decl, i))
				}
			}
		}
	}
	funcs := func(groups ...[]*doc.Func) {
		for _, f := range slices.Concat(groups...) {
			add("func " + strings.TrimPrefix("("+f.Recv+") ", "() ") + f.Name + signature(f.Decl.Type))
			examples += len(f.Examples)
		}
	}
	values(p.Consts, p.Vars)
	funcs(p.Funcs)
	for _, typ := range p.Types {
		values(typ.Consts, typ.Vars)
		funcs(typ.Funcs, typ.Methods)
		examples += len(typ.Examples)
		switch expr := typ.Decl.Specs[0].(*ast.TypeSpec).Type.(type) {
		case *ast.StructType:
			add("type " + typ.Name + " struct")
			for _, field := range fields(expr.Fields, true) {
				add("type " + typ.Name + " struct, " + field)
			}
		case *ast.InterfaceType: // one line, since a new method breaks implementers
			add("type " + typ.Name + " interface { " + strings.Join(fields(expr.Methods, true), "; ") + " }")
		default:
			add("type " + typ.Name + " " + types.ExprString(expr))
		}
	}
	return lines, examples + len(p.Examples)
}

func constant(decl *ast.GenDecl, i int) string {
	spec := decl.Specs[i].(*ast.ValueSpec)
	switch {
	case decl.Tok != token.CONST:
		return ""
	case len(spec.Values) == 0:
		return fmt.Sprintf(" = iota %d", i)
	case spec.Type == nil:
		return " = " + types.ExprString(spec.Values[0])
	}
	return " " + types.ExprString(spec.Type) + " = " + types.ExprString(spec.Values[0])
}

func signature(f *ast.FuncType) string {
	s := "(" + strings.Join(fields(f.Params, false), ", ") + ")"
	if f.TypeParams != nil {
		s = "[" + strings.Join(fields(f.TypeParams, true), ", ") + "]" + s
	}
	if f.Results != nil {
		s += " (" + strings.Join(fields(f.Results, false), ", ") + ")"
	}
	return s
}

func fields(list *ast.FieldList, named bool) (out []string) {
	for _, field := range list.List {
		typ := types.ExprString(field.Type)
		if f, ok := field.Type.(*ast.FuncType); ok {
			typ = "func" + signature(f)
		}
		if field.Tag != nil {
			typ += " " + field.Tag.Value
		}
		if len(field.Names) == 0 {
			out = append(out, typ)
		}
		for _, name := range field.Names {
			if named {
				out = append(out, name.Name+" "+typ)
			} else {
				out = append(out, typ)
			}
		}
	}
	return out
}

func TestTheAPIOnlyGrows(t *testing.T) {
	var now []string
	for _, p := range publicPackages(t) {
		lines, examples := exports(p)
		if now = append(now, lines...); p.Doc == "" || examples == 0 {
			t.Errorf("package %s lacks a doc comment or an example", p.ImportPath)
		}
	}
	slices.Sort(now)
	data, err := os.ReadFile(listing)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range promised {
		if !slices.Contains(now, line) {
			t.Errorf("this was released, and must keep working: %s", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile(listing, []byte(strings.Join(now, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range now {
		if !slices.Contains(promised, line) {
			t.Errorf("this is new; if it is to be kept for good, run this test with -update: %s", line)
		}
	}
}
