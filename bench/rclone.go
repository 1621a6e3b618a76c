package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
)

// rclone copies the state, as one file, to the store and back.
type rclone struct {
	program            string
	env                []string // says where the store is
	secret             string   // is in env, and is kept out of errors
	source, blob, copy string
	startUp            cost // is taken off every figure
}

// aim points rclone at the store, and reports whether it could. That takes a SAS for Blob, and keys
// in the environment for S3.
func (c *rclone) aim(r *remote) bool {
	if r.url.Scheme == "s3" {
		c.secret, c.blob = os.Getenv("AWS_SECRET_ACCESS_KEY"), ":s3:"+path.Join(r.url.Host, r.url.Path, "state")
		c.env = []string{"RCLONE_S3_PROVIDER=Minio", "RCLONE_S3_ENV_AUTH=true", "RCLONE_S3_ENDPOINT=" + os.Getenv("AWS_ENDPOINT_URL")}
		return c.secret != "" && os.Getenv("AWS_ENDPOINT_URL") != ""
	}
	// On loopback, the path starts with the account.
	container, inAccount := *r.url, r.url.Path
	if r.server != nil {
		inAccount = strings.TrimPrefix(inAccount, "/"+blobfake.Account)
	}
	name, prefix, _ := strings.Cut(strings.TrimPrefix(inAccount, "/"), "/")
	container.Path = strings.TrimSuffix(container.Path, "/"+prefix)
	_, sas, _ := strings.Cut(container.RawQuery, "sig=")
	c.secret, _, _ = strings.Cut(sas, "&")
	c.env, c.blob = []string{"RCLONE_AZUREBLOB_SAS_URL=" + container.String()}, ":azureblob:"+path.Join(name, prefix, "state")
	return c.secret != "" && strings.HasPrefix(r.url.Scheme, "http")
}

// newRclone returns nil if rclone is not installed, or cannot sign in to the store.
func (b *bench) newRclone(ctx context.Context, r *remote, m model) (*rclone, error) {
	c := &rclone{program: b.peerProgram("rclone", "rclone"), source: filepath.Join(b.tmpfs, "state"), copy: filepath.Join(b.tmpfs, "copy")}
	aimed := c.aim(r)
	if c.program == "" || !aimed {
		return nil, nil
	}
	least := cost{math.Inf(1), math.Inf(1)}
	for range 5 {
		startUp, err := c.run(ctx, "version")
		if err != nil {
			return nil, err
		}
		least = cost{min(least.wall, startUp.wall), min(least.cpu, startUp.cpu)}
	}
	c.startUp = least
	return c, m.writeFile(c.source)
}

func (c *rclone) run(ctx context.Context, args ...string) (cost, error) {
	cmd := exec.CommandContext(ctx, c.program, append(args, "--config", os.DevNull)...)
	cmd.Env = append(os.Environ(), c.env...)
	var output []byte
	wall, err := timed(func() (err error) {
		output, err = cmd.CombinedOutput()
		return err
	})
	if err != nil {
		return cost{}, fmt.Errorf("rclone %s: %w\n%s", args[0], err, strings.ReplaceAll(string(output), c.secret, "REDACTED"))
	}
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return cost{max(wall-c.startUp.wall, 0), max(cpu.Seconds()-c.startUp.cpu, 0)}, nil
}

// roundTrip uploads and downloads, with the given flags.
func (x *transfers) roundTrip(ctx context.Context, name string, flags ...string) error {
	c := x.rclone
	up, err := c.run(ctx, slices.Concat([]string{"copyto", c.source, c.blob, "--no-check-dest"}, flags)...)
	if err != nil {
		return err
	}
	x.recordCost("upload: "+name, up)
	if err := os.RemoveAll(c.copy); err != nil { // as late as for the other peers
		return err
	}
	down, err := c.run(ctx, slices.Concat([]string{"copyto", c.blob, c.copy}, flags)...)
	x.recordCost("download: "+name, down)
	return err
}

func (x *transfers) rcloneTuned(ctx context.Context) error {
	if x.rclone == nil {
		return nil
	}
	return x.roundTrip(ctx, "rclone, tuned",
		"--azureblob-disable-checksum", "--ignore-checksum", "--azureblob-no-check-container", "--inplace",
		"--azureblob-chunk-size", "8M", "--azureblob-upload-concurrency", "32",
		"--multi-thread-cutoff", "8M", "--multi-thread-chunk-size", "8M", "--multi-thread-streams", "32")
}

// rcloneDefault also downloads to nowhere, which shows the floor: the cost of
// receiving bytes that are neither kept nor checked.
func (x *transfers) rcloneDefault(ctx context.Context) error {
	if x.rclone == nil {
		return nil
	}
	if err := x.roundTrip(ctx, "rclone"); err != nil {
		return err
	}
	down, err := x.rclone.run(ctx, "cat", x.rclone.blob, "--discard")
	x.recordCost("download: rclone, discarding", down)
	return err
}
