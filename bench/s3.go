package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/s3server"
)

// onS3 compares Cairn with rclone on the server that $CAIRN_S3_SERVER names, with no link between
// them to shape. The server keeps its files in memory, so that the disk's varying speed affects neither.
func (b *bench) onS3(ctx context.Context) error {
	const off, auto = checkpoint.CompressOff, checkpoint.CompressAuto
	memory := math.NaN()
	err := withS3Server(ctx, b.tmpfs, func(server *s3server.Server, store string) error {
		b.store = store
		return b.withTransfers(ctx, []checkpoint.Compression{off, auto}, func(x *transfers) error {
			turns := []turn{x.cairn(off, conditions{}), x.cairn(auto, conditions{})}
			for _, tuning := range s3Tunings() {
				turns = append(turns, func(ctx context.Context) error { return x.rcloneOnS3(ctx, tuning) })
			}
			for i, take := range turns {
				turns[i] = func(ctx context.Context) error {
					server.EmptyTrash()
					return take(ctx)
				}
			}
			return b.interleave(ctx, 1, turns...)
		})
	})
	if err == nil {
		err = withS3Server(ctx, b.dir, func(_ *s3server.Server, store string) error {
			f, err := b.footprint(ctx, (4 * b.size).String(), footprintRequest{Size: 4 * int(b.size), Store: store})
			memory = f.beyond()
			return err
		})
	}
	for _, direction := range [][2]string{{"drain to", "upload: "}, {"cold restore from", "download: "}} {
		var rclones []string
		for _, tuning := range s3Tunings() {
			rclones = append(rclones, tuning.String())
		}
		for _, setting := range []string{"auto", "off"} {
			b.atMost(fmt.Sprintf("%s S3, compression %s / the best tuned rclone's", direction[0], setting),
				b.median(direction[1]+"Cairn, "+setting)/b.least(direction[1], rclones...), 1)
		}
	}
	b.atMost(fmt.Sprintf("MiB beyond %v of state, on S3", 4*b.size), memory, 256)
	return err
}

// withS3Server calls do with the URL of a new bucket, and with the server's variables as the only
// AWS ones of this process and its children. It does nothing if no server is installed.
func withS3Server(ctx context.Context, parent string, do func(server *s3server.Server, store string) error) (err error) {
	if s3server.Program() == "" {
		return nil
	}
	dir, err := os.MkdirTemp(parent, "s3-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	server, err := s3server.Run(ctx, dir)
	if err != nil {
		return err
	}
	defer server.Close()
	defer server.Setenv()()
	bucket, err := server.NewBucket(ctx)
	if err != nil {
		return err
	}
	return do(server, "s3://"+bucket)
}

// s3Tuning is how many parts rclone moves at once, and their size in MiB.
type s3Tuning struct{ streams, size int }

func s3Tunings() []s3Tuning { return []s3Tuning{{32, 8}, {8, 16}, {4, 64}} }

func (t s3Tuning) String() string {
	return fmt.Sprintf("rclone, %d parts of %d MiB", t.streams, t.size)
}

func (x *transfers) rcloneOnS3(ctx context.Context, t s3Tuning) error {
	if x.rclone == nil {
		return nil
	}
	streams, size := fmt.Sprint(t.streams), fmt.Sprint(t.size, "M")
	return x.roundTrip(ctx, t.String(),
		"--s3-disable-checksum", "--ignore-checksum", "--s3-no-check-bucket", "--s3-no-head", "--s3-use-unsigned-payload=true", "--inplace",
		"--s3-chunk-size", size, "--s3-upload-concurrency", streams, "--s3-upload-cutoff", size,
		"--multi-thread-cutoff", size, "--multi-thread-chunk-size", size, "--multi-thread-streams", streams)
}
