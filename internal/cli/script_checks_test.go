package cli_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// lookUp follows a path such as "0.pins.1.name" into the last command's output.
// "len" is a list's length, and "." the whole document.
func lookUp(ts *testscript.TestScript, path string) (v any) {
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout")))
	decoder.UseNumber()
	ts.Check(decoder.Decode(&v))
	if decoder.More() {
		ts.Fatalf("something follows the JSON")
	}
	for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		var ok bool
		switch parent := v.(type) {
		case map[string]any:
			v, ok = parent[key]
		case []any:
			if key == "len" {
				return len(parent)
			}
			if i := number(ts, key); i < len(parent) {
				v, ok = parent[i], true
			}
		}
		if !ok {
			ts.Fatalf("%s: there is no %q", path, key)
		}
	}
	return v
}

// json PATH=VALUE...
func checkJSON(ts *testscript.TestScript, args []string) {
	for _, arg := range args {
		path, want, _ := strings.Cut(arg, "=")
		if got := fmt.Sprint(lookUp(ts, path)); got != want {
			ts.Fatalf("%s is %s, want %s", path, got, want)
		}
	}
}

// fields PATH NAMES... checks that an object has exactly these fields.
func checkFields(ts *testscript.TestScript, args []string) {
	object, _ := lookUp(ts, args[0]).(map[string]any)
	got, want := slices.Sorted(maps.Keys(object)), strings.Fields(strings.Join(args[1:], " "))
	if slices.Sort(want); !slices.Equal(got, want) {
		ts.Fatalf("%s has the fields %v, want %v", args[0], got, want)
	}
}

// private DIR checks that nothing in it is open to other users. Negated, it
// checks that everything has at least the permissions of a plain new file.
func private(ts *testscript.TestScript, negated bool, args []string) {
	plain := filepath.Join(ts.MkAbs("."), "plain")
	ts.Check(os.WriteFile(plain, nil, 0o666))
	umasked, err := os.Stat(plain)
	ts.Check(err)
	ts.Check(filepath.WalkDir(ts.MkAbs(args[0]), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if mode := info.Mode(); !negated && mode&0o044 != 0 || negated && mode&0o044 != umasked.Mode()&0o044 {
			return fmt.Errorf("%s has the mode %s", path, mode)
		}
		return nil
	}))
}

// fits WIDTH checks that no line of the last command's output is wider.
func fits(ts *testscript.TestScript, args []string) {
	for line := range strings.SplitSeq(ts.ReadFile("stdout"), "\n") {
		if len(line) > number(ts, args[0]) {
			ts.Fatalf("this is %d columns wide: %s", len(line), line)
		}
	}
}
