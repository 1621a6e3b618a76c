// Quickstart starts four training processes, kills them mid-run, deletes their
// local disks, resumes them, and checks that they end bit for bit where an
// uninterrupted run does.
//
//	go run ./examples/quickstart [-store URL]
//
// It needs no set-up. With -store it works under a new name below that Blob URL
// or directory, and deletes only that afterwards.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/cairnckpt/cairn/examples/internal/procs"
	"github.com/cairnckpt/cairn/examples/internal/trainer"
)

const world = 4

var (
	midRun  = regexp.MustCompile(`step [1-9]\d\d committed`)
	resumed = regexp.MustCompile(`resumed from step \d+`)
	digest  = regexp.MustCompile(`rank \d+ step \d+ digest \w+`)
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "rank" { // the ranks are copies of this program
		os.Exit(trainer.Main(os.Args[2:]))
	}
	store := flag.String("store", "", "Blob `URL` or directory to work below (default a temporary directory)")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*store); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(location string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	tmp, err := os.MkdirTemp("", "cairn-quickstart-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(tmp)) }()
	store, err := newScratch(ctx, cmp.Or(location, tmp))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.remove(context.WithoutCancel(ctx))) }()
	disks := filepath.Join(tmp, "disks")

	fmt.Printf("1. Training on %d ranks, with checkpoints in %s\n", world, store)
	job, err := launch(ctx, store.location, disks, "-step-time=20ms")
	if err != nil {
		return err
	}
	err = job[0].Await(ctx, midRun)
	job.Kill()
	if err != nil {
		return err
	}
	show(strings.Split(strings.TrimSpace(job[0].Output()), "\n")...)

	fmt.Println("2. Killed every rank with kill -9. Deleting their local disks")
	if err := os.RemoveAll(disks); err != nil {
		return err
	}

	fmt.Println("3. Launching the same job again")
	output, err := finish(ctx, store.location, disks)
	if err != nil {
		return err
	}
	if len(resumed.FindAllString(output, -1)) != world {
		return fmt.Errorf("the ranks did not all resume:\n%s", output)
	}
	got := digest.FindAllString(output, -1)
	show(resumed.FindString(output))
	show(got...)

	fmt.Println("4. Training from the start, uninterrupted")
	if output, err = finish(ctx, filepath.Join(tmp, "uninterrupted"), disks); err != nil {
		return err
	}
	want := digest.FindAllString(output, -1)
	show(want...)
	if len(got) != world || !slices.Equal(got, want) {
		return errors.New("the resumed run differs from the uninterrupted one")
	}
	fmt.Println("OK: the resumed run equals the uninterrupted one, bit for bit.")
	return nil
}

// launch starts the ranks, each with a spool of its own, as if on four nodes.
func launch(ctx context.Context, store, disks string, flags ...string) (procs.Job, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return procs.Launch(world, func(rank int) *exec.Cmd {
		spool := filepath.Join(disks, fmt.Sprint("node-", rank))
		args := []string{"rank", "-store", store, "-spool", spool, "-steps=400", "-every=25", "-timeout=1m"}
		return exec.CommandContext(ctx, self, append(args, flags...)...)
	})
}

// finish runs a job to its end, and returns what it printed.
func finish(ctx context.Context, store, disks string) (string, error) {
	job, err := launch(ctx, store, disks)
	if err != nil {
		return "", err
	}
	err = job.Wait()
	return job.Output(), err
}

func show(lines ...string) {
	for _, line := range lines {
		fmt.Println("    ", line)
	}
}
