package trainer

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
)

type options struct {
	store, spool, peerAddr, spotURL string
	steps, every, localEvery        int64
	keep, peers, stopStatus         int
	stepTime, timeout               time.Duration
}

// Main runs one rank with the given command line, and returns its exit status.
func Main(args []string) int {
	var opts options
	flags := flag.NewFlagSet("train", flag.ExitOnError)
	flags.StringVar(&opts.store, "store", "", "directory, or Blob or S3 `URL`, that holds the checkpoints (required)")
	flags.StringVar(&opts.spool, "spool", "", "`directory` on a fast local disk; without one, saves go straight to the store")
	flags.Int64Var(&opts.steps, "steps", 200, "the step to train to, which is always saved")
	flags.Int64Var(&opts.every, "every", 20, "steps between saves to the store; 0 for none")
	flags.Int64Var(&opts.localEvery, "local-every", 0, "steps between saves that stay in the spool; 0 for none")
	flags.IntVar(&opts.keep, "keep", 3, "checkpoints to keep; 0 for all")
	flags.IntVar(&opts.peers, "peers", 0, "copies of each save to keep on other nodes: 0, 1 or 2; CAIRN_NODE names the node")
	flags.StringVar(&opts.peerAddr, "peer-addr", cmp.Or(os.Getenv("CAIRN_PEER_ADDR"), "127.0.0.1"),
		"the interface, IP `address` or CIDR on which to serve peers; empty for the first that is not loopback")
	flags.DurationVar(&opts.stepTime, "step-time", 0, "the least time that a step takes")
	flags.DurationVar(&opts.timeout, "timeout", 5*time.Minute, "how long to wait for the other ranks and the store")
	flags.StringVar(&opts.spotURL, "spot-url", "", "stop on an eviction notice from the metadata service at this `URL`; on Azure, "+checkpoint.AzureMetadataURL)
	flags.IntVar(&opts.stopStatus, "stop-status", 0, "the exit `status` after a stop before -steps; give one, such as 75, for which the scheduler restarts the job")
	_ = flags.Parse(args) // it exits on an error

	if err := opts.check(flags.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "train:", err)
		flags.Usage()
		return 2
	}
	switch err := run(context.Background(), opts); {
	case errors.Is(err, checkpoint.ErrStopped):
		return opts.stopStatus
	case err != nil:
		fmt.Fprintln(os.Stderr, "train:", err)
		return 1
	}
	return 0
}

func (o options) check(rest []string) error {
	switch {
	case len(rest) > 0:
		return errors.New("every argument must be a flag")
	case o.store == "":
		return errors.New("-store is required")
	case o.steps < 1 || o.timeout <= 0:
		return errors.New("-steps and -timeout must be positive")
	case o.every < 0 || o.localEvery < 0 || o.keep < 0 || o.stepTime < 0:
		return errors.New("-every, -local-every, -keep and -step-time cannot be negative")
	case o.localEvery > 0 && o.spool == "":
		return errors.New("-local-every needs -spool")
	case o.stopStatus < 0 || o.stopStatus > 255:
		return errors.New("-stop-status must be from 0 to 255")
	case o.peers < 0 || o.peers > 2:
		return errors.New("-peers must be 0, 1 or 2")
	case o.peers > 0 && o.spool == "":
		return errors.New("-peers needs -spool")
	}
	return nil
}
