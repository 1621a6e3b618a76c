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

// snippets returns the blocks of Go on a page.
func snippets(t *testing.T, page string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(read(t, root+"/"+page), -1) {
		blocks = append(blocks, match[1])
	}
	if blocks == nil {
		t.Fatalf("%s has no Go", page)
	}
	return blocks
}

func TestTheProgramInTheREADMESavesAndResumes(t *testing.T) {
	blocks := snippets(t, "README.md")
	if len(blocks) != 1 {
		t.Fatalf("the README has %d blocks of Go, and this test knows of one", len(blocks))
	}
	dir := t.TempDir()
	source, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "trainer.exe")
	// The second run has a step that fails, so it can only get its result from the checkpoint.
	for _, code := range []string{blocks[0], strings.Replace(blocks[0], "return nil", "return os.ErrInvalid", 1)} {
		if err := os.WriteFile(source, []byte(code), 0o600); err != nil {
			t.Fatal(err)
		}
		goCommand(t, "build", "-o", program, source)
		cmd := exec.CommandContext(t.Context(), program, filepath.Join(dir, "store"), t.TempDir())
		cmd.Env = []string{}
		if out, err := cmd.Output(); err != nil || len(out) == 0 || !strings.Contains(read(t, root+"/README.md"), strings.TrimSpace(string(out))) {
			t.Fatalf("got %q and %v, which the README does not show", out, err)
		}
	}
}

func TestCairnAddsAtMostFifteenLinesToThatProgram(t *testing.T) {
	program := snippets(t, "README.md")[0]
	train := regexp.MustCompile(`(?ms)^func train\(.*?^}`).FindString(program)
	elsewhere := regexp.MustCompile(`(?m)^.*(cairn|checkpoint\.|retention\.|shard\.|open\.).*$`).FindAllString(strings.Replace(program, train, "", 1), -1)
	if lines := strings.Count(train, "\n") + 1 + len(elsewhere); train == "" || lines > 15 {
		t.Errorf("it adds %d lines:\n%s\n%s", lines, strings.Join(elsewhere, "\n"), train)
	}
}

func TestEverySnippetInTheGuideIsRun(t *testing.T) {
	unindent := func(code string) string { return regexp.MustCompile(`(?m)^\t+`).ReplaceAllString(code, "") }
	tests := unindent(read(t, root+"/checkpoint/guide_test.go"))
	for _, snippet := range snippets(t, "docs/guide.md") {
		if !strings.Contains(tests, "\n"+unindent(snippet)) {
			t.Errorf("checkpoint/guide_test.go lacks:\n%s", snippet)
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
