// Package installed finds the other programs that some tests run.
package installed

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of a program. If there is none, it skips the test and says which package
// to install, or fails the test if $CI is true.
func Program(t testing.TB, name, from string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		leave := t.Skipf
		if os.Getenv("CI") == "true" {
			leave = t.Fatalf
		}
		leave("the %s tests were left out: install %s to run them", name, from)
	}
	return path
}
