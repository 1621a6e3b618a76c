//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/examples/internal/procs"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
)

func TestFailureToStartIsNeverAFreshRun(t *testing.T) {
	c := onDirectory(t)
	blob, err := blobfake.Start(blobfake.Options{})
	c.must(err)
	t.Cleanup(blob.Close)
	const signature = "bm90LXRoZS1zaWduYXR1cmU"
	const sas = "?sv=2025-11-05&sr=c&sp=rwdl&se=2099-01-01&sig=" + signature
	file := filepath.Join(t.TempDir(), "file") // even root cannot write below one
	c.must(os.WriteFile(file, nil, 0o600))

	for _, test := range []struct {
		name, flag string
		absent     int // a rank that does not start, or -1
		want       string
	}{
		{"missing rank", "-keep=3", 2, `rank 2\b`},
		{"missing rank 0", "-keep=3", 0, `waiting for rank 0.*no launch is forming`},
		{"wrong credential", "-store=" + blob.BareURL("run") + sas, -1, `access denied`},
		{"unreachable store", fmt.Sprintf("-store=http://127.0.0.1:%d/account/ckpt/run%s", closedPort(c), sas), -1, `connection refused`},
		{"unwritable spool", "-spool=" + filepath.Join(file, "disk"), -1, `spool.*not a directory`},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			c := onDirectory(t)
			// A rank that ignores its timeout is killed, and so has no exit status 1.
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			job, err := procs.Launch(4, func(rank int) *exec.Cmd {
				if rank == test.absent {
					return exec.Command("true")
				}
				return exec.CommandContext(ctx, binary, c.args(rank, "-timeout=2s", test.flag)...)
			})
			c.must(err)
			for rank, p := range job {
				status, output := exitStatus(p.Wait()), p.Output()
				if rank == test.absent {
					continue
				}
				if status != 1 || !regexp.MustCompile(test.want).MatchString(output) || began.MatchString(output) || strings.Contains(output, signature) {
					t.Errorf("rank %d: want status 1 and only an error with %q, got status %d and:\n%s", rank, test.want, status, output)
				}
			}
			t.Log(job[1].Output())
		})
	}
}

func TestBadFlags(t *testing.T) {
	c := onDirectory(t)
	for _, flag := range []string{"-store=", "-steps=0", "-every=-1", "-keep=-1", "-timeout=0", "-peers=3", "-unknown", "stray"} {
		job := c.launch(1, flag)
		if status := exitStatus(job.Wait()); status != 2 {
			t.Errorf("%s: status %d, want 2:\n%s", flag, status, job.Output())
		}
	}
}

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

// closedPort returns a loopback port on which nothing listens.
func closedPort(c cluster) int {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	c.must(err)
	c.must(listener.Close())
	return listener.Addr().(*net.TCPAddr).Port
}
