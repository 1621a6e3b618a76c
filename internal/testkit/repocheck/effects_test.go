package repocheck

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// A reader takes the header of an if or a switch for a question, and overlooks a
// change of state in it.
func TestNoHeaderHidesAnEffect(t *testing.T) {
	fset := token.NewFileSet()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && path != root && (strings.HasPrefix(name, ".") || name == "testdata") {
			return filepath.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(fset, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, stmt := range hiddenEffects(file) {
			t.Errorf("%s: give this statement a line of its own", fset.Position(stmt.Pos()))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhichHeadersHideAnEffect(t *testing.T) {
	for header, want := range map[string]bool{
		"if ok":                               false,
		"if err := f(); ok":                   false,
		"if v := <-c; ok":                     false,
		"if x, err = f(); ok":                 false,
		"if _, err = r.f(); ok":               false,
		"if x = 1; ok":                        true,
		"if x += f(); ok":                     true,
		"if x++; ok":                          true,
		"if c <- x; ok":                       true,
		"if <-c; ok":                          true,
		"if x = <-c; ok":                      true,
		"if x = append(x, 1); ok":             true,
		"if x, err = f(), f(); ok":            true,
		"if r.x, err = f(); ok":               true,
		"if x[0] = f(); ok":                   true,
		"if global = f(); ok":                 true,
		"if ok {} else if x = 1; ok":          true,
		"switch x = 1; x":                     true,
		"switch x = 1; err.(type)":            true,
		"switch x, err = f(); x":              false,
		"for k := range c {}; if k++; ok":     true,
		"for k := range c {}; if k = f(); ok": false,
		"y := 1; if y = f(); ok":              false,
	} {
		source := "package p; var global int; func g(x int) { var err error; " + header + " {} }"
		file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(hiddenEffects(file)) > 0; got != want {
			t.Errorf("%s: hides an effect = %v, want %v", header, got, want)
		}
	}
}

// hiddenEffects returns the init statements of a file's ifs and switches that change
// state.
func hiddenEffects(file *ast.File) (found []ast.Stmt) {
	for _, decl := range file.Decls {
		locals := declaredIn(decl)
		for node := range ast.Preorder(decl) {
			var init ast.Stmt
			switch node := node.(type) {
			case *ast.IfStmt:
				init = node.Init
			case *ast.SwitchStmt:
				init = node.Init
			case *ast.TypeSwitchStmt:
				init = node.Init
			}
			if isEffect(init, locals) {
				found = append(found, init)
			}
		}
	}
	return found
}

func isEffect(init ast.Stmt, locals map[string]bool) bool {
	switch init := init.(type) {
	case *ast.IncDecStmt, *ast.SendStmt:
		return true
	case *ast.ExprStmt:
		unary, ok := ast.Unparen(init.X).(*ast.UnaryExpr)
		return ok && unary.Op == token.ARROW
	case *ast.AssignStmt:
		return init.Tok != token.DEFINE && !keepsResults(init, locals)
	}
	return false
}

// keepsResults reports whether an assignment only puts the results of one call, other
// than append, in local variables.
func keepsResults(assign *ast.AssignStmt, locals map[string]bool) bool {
	call, ok := assign.Rhs[0].(*ast.CallExpr)
	if !ok || assign.Tok != token.ASSIGN || len(assign.Rhs) > 1 || nameOf(call.Fun) == "append" {
		return false
	}
	for _, target := range assign.Lhs {
		if !locals[nameOf(target)] {
			return false
		}
	}
	return true
}

// declaredIn returns the names that are declared anywhere within a declaration.
func declaredIn(decl ast.Decl) map[string]bool {
	names := map[string]bool{"_": true}
	for node := range ast.Preorder(decl) {
		switch node := node.(type) {
		case *ast.Field:
			for _, name := range node.Names {
				names[name.Name] = true
			}
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names[name.Name] = true
			}
		case *ast.AssignStmt:
			if node.Tok == token.DEFINE {
				for _, target := range node.Lhs {
					names[nameOf(target)] = true
				}
			}
		case *ast.RangeStmt:
			if node.Tok == token.DEFINE {
				names[nameOf(node.Key)], names[nameOf(node.Value)] = true, true
			}
		}
	}
	delete(names, "")
	return names
}

// nameOf returns the name of an identifier, and "" for any other expression.
func nameOf(expr ast.Expr) string {
	if ident, ok := expr.(*ast.Ident); ok {
		return ident.Name
	}
	return ""
}
