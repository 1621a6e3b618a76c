// Quickstart starts four training processes as four nodes, and kills them mid-run, twice.
// The first time one node loses its disk before anything has been uploaded, and the second
// time all do. It checks that each run resumes, and ends bit for bit where an uninterrupted
// one does.
//
//	go run ./examples/quickstart [-store URL]
//
// It needs no set-up. With -store it works under new names below that Blob URL
// or directory, and deletes only those afterwards.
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
	resumed = regexp.MustCompile(`resumed from step \d+`)
	sources = regexp.MustCompile(`rank \d+ read .*`)
	digest  = regexp.MustCompile(`rank \d+ step \d+ digest \w+`)
)

// A disaster is a way to lose a job.
type disaster struct {
	name, saving, loss string // in words
	flags              []string
	after              *regexp.Regexp // It strikes once rank 0 has printed this.
	nodes              []int          // that lose their disks
}

var disasters = []disaster{
	{
		name: "One node lost", saving: "that copy their saves to each other, and upload nothing", loss: "the disk of node 2",
		flags: []string{"-every=0", "-local-every=50"}, after: regexp.MustCompile(`step [1-9]\d\d protected`), nodes: []int{2},
	},
	{
		name: "All nodes lost", saving: "that upload their saves", loss: "every disk",
		flags: []string{"-every=50"}, after: regexp.MustCompile(`step [1-9]\d\d committed`), nodes: []int{0, 1, 2, 3},
	},
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "rank" { // the ranks are copies of this program
		os.Exit(trainer.Main(os.Args[2:]))
	}
	store := flag.String("store", "", "Blob or S3 `URL`, or directory, to work below (default a temporary directory)")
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

	fmt.Printf("1. Training on %d ranks, uninterrupted\n", world)
	output, err := finish(ctx, filepath.Join(tmp, "uninterrupted"), filepath.Join(tmp, "disks"))
	if err != nil {
		return err
	}
	want := digest.FindAllString(output, -1)
	show(want...)
	for i, d := range disasters {
		fmt.Printf("%d. %s. Training from the start, on %d nodes %s\n", i+2, d.name, world, d.saving)
		got, err := d.survive(ctx, cmp.Or(location, tmp), filepath.Join(tmp, fmt.Sprint("disks-", i)))
		if err != nil {
			return err
		}
		if len(got) != world || !slices.Equal(got, want) {
			return errors.New("the resumed run differs from the uninterrupted one")
		}
	}
	fmt.Println("OK: each resumed run equals the uninterrupted one, bit for bit.")
	return nil
}

// survive takes a new run through the disaster and on to its end, and returns its digests.
func (d disaster) survive(ctx context.Context, location, disks string) (digests []string, err error) {
	store, err := newScratch(ctx, location)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.remove(context.WithoutCancel(ctx))) }()
	show(fmt.Sprint("the store is ", store))

	job, err := launch(ctx, store.location, disks, append(d.flags, "-step-time=20ms")...)
	if err != nil {
		return nil, err
	}
	err = job[0].Await(ctx, d.after)
	job.Kill()
	if err != nil {
		return nil, err
	}
	show(strings.Split(strings.TrimSpace(job[0].Output()), "\n")...)

	fmt.Printf("   Killed every rank with kill -9. Deleting %s, and launching again\n", d.loss)
	for _, node := range d.nodes {
		if err := os.RemoveAll(filepath.Join(disks, nodeName(node))); err != nil {
			return nil, err
		}
	}
	output, err := finish(ctx, store.location, disks)
	if err != nil {
		return nil, err
	}
	if len(resumed.FindAllString(output, -1)) != world {
		return nil, fmt.Errorf("the ranks did not all resume:\n%s", output)
	}
	digests = digest.FindAllString(output, -1)
	show(resumed.FindString(output))
	show(sources.FindAllString(output, -1)...)
	show(digests...)
	return digests, nil
}

func nodeName(rank int) string { return fmt.Sprint("node-", rank) }

// launch starts the ranks, each with a spool and a node name of its own, as if on four nodes.
func launch(ctx context.Context, store, disks string, flags ...string) (procs.Job, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return procs.Launch(world, func(rank int) *exec.Cmd {
		spool := filepath.Join(disks, nodeName(rank))
		args := []string{"rank", "-store", store, "-spool", spool, "-peers=1", "-peer-addr=127.0.0.1", "-steps=400", "-every=50", "-timeout=1m"}
		cmd := exec.CommandContext(ctx, self, append(args, flags...)...)
		cmd.Env = append(os.Environ(), "CAIRN_NODE="+nodeName(rank))
		return cmd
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
