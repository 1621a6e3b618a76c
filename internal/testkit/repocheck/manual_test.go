package repocheck

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
			t.Fatalf("got %q and %v, want %q", out, err, want)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(root + "/docs/*.md")
	readme := read(t, root+"/README.md")
	link := regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`)
	for _, page := range append(pages, root+"/README.md") {
		if name := "docs/" + filepath.Base(page); name != "docs/README.md" && !strings.Contains(readme, "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
