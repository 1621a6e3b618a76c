package repocheck

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheProgramInTheREADMESavesAndResumes(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(read(t, root+"/README.md"), -1)
	if len(blocks) != 1 {
		t.Fatalf("the README has %d blocks of Go, and this test knows of one", len(blocks))
	}
	dir := t.TempDir()
	source, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "trainer.exe")
	if err := os.WriteFile(source, []byte(blocks[0][1]), 0o600); err != nil {
		t.Fatal(err)
	}
	goCommand(t, "build", "-o", program, source)
	for _, want := range []string{"starting after step 0\n", "starting after step 1000\n"} {
		cmd := exec.CommandContext(t.Context(), program, filepath.Join(dir, "store"), t.TempDir())
		cmd.Env = []string{}
		if out, err := cmd.Output(); err != nil || string(out) != want {
			t.Fatalf("got %q and %v, want %q", out, err, want)
		}
	}
}

// anchors returns the names by which a page's headings can be linked to.
func anchors(page string) []string {
	var names []string
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*?)\r?$`).FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, "#"+strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(root + "/docs/*.md")
	readme := read(t, root+"/README.md")
	link := regexp.MustCompile(`\]\(([\w./-]*)(#[\w-]+)?\)`)
	for _, page := range append(pages, root+"/README.md") {
		if name := "docs/" + filepath.Base(page); name != "docs/README.md" && !strings.Contains(readme, "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			target, anchor := filepath.Join(filepath.Dir(page), cmp.Or(match[1], filepath.Base(page))), match[2]
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s: %s has no heading %s", page, target, anchor)
			}
		}
	}
}

func TestTheArchitectureMapsEveryPackage(t *testing.T) {
	page := read(t, root+"/docs/architecture.md")
	for path := range strings.FieldsSeq(strings.ReplaceAll(goCommand(t, "list", "./..."), module, "")) {
		if !strings.Contains(page, "`"+path+"`") {
			t.Errorf("docs/architecture.md does not say what %s is for", path)
		}
	}
}
