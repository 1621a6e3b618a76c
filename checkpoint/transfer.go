package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sys/cpu"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/machine"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Transfer tunes how one process moves bytes to and from the store. No setting
// changes what is restored.
type Transfer struct {
	// Memory is the budget for buffers, in bytes, and so sets how many requests
	// are in flight. The default is 128 MiB, and the least in effect is 24 MiB.
	Memory int
	// Bandwidth caps bytes a second in each direction. The default is no cap.
	Bandwidth int64
	// Compression says when to compress what is uploaded. It is lossless.
	Compression Compression
	// CPUs is how many cores compression may use. The default is half of
	// them, up to 4.
	CPUs int
	// FullUploads turns off incremental saves, in which a chunk that the latest
	// checkpoint already has is borrowed from it and not uploaded again.
	FullUploads bool
}

// Compression says when to compress. Its text forms are auto, on and off.
type Compression uint8

// The settings.
const (
	// CompressAuto compresses while the link, and not the codec, is the limit.
	CompressAuto Compression = iota
	CompressOn
	CompressOff
)

func (c Compression) String() string {
	if c > CompressOff {
		return strconv.Itoa(int(c))
	}
	return [...]string{"auto", "on", "off"}[c]
}

// MarshalText implements encoding.TextMarshaler.
func (c Compression) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. It ignores letter case.
func (c *Compression) UnmarshalText(text []byte) error {
	for setting := range CompressOff + 1 {
		if strings.EqualFold(setting.String(), string(text)) {
			*c = setting
			return nil
		}
	}
	return fmt.Errorf("compression is auto, on or off, not %q", text)
}

// seams are what tests replace.
type seams struct {
	fs                   vfs.FS
	chunkSize, blockSize int
	listen               func() peer.Port
	fake                 *machine.Fake // from package checkpointtest
}

// node is what a job and a run both use to reach the store and the spool.
type node struct {
	seams
	transfer Transfer
	store    tier.Store
	spoolDir string
	log      *slog.Logger
	warnings warnings
	up, down *object.Meter
	activity wait.Activity // While it grows, a job's other ranks go on waiting.
}

func newNode(store tier.Store, spoolDir string, shared bool, t Transfer, log *slog.Logger, s seams) (*node, error) {
	switch {
	case cpu.IsBigEndian:
		return nil, fmt.Errorf("checkpoints are little-endian, and this machine is not: %w", errors.ErrUnsupported)
	case store == nil:
		return nil, errors.New("a store is required, so that a local disk is never the only copy: open one with package tier/open")
	case t.Memory < 0 || t.Bandwidth < 0 || t.CPUs < 0 || t.Compression > CompressOff:
		return nil, fmt.Errorf("the transfer settings %+v are out of range", t)
	}
	t.Memory = cmp.Or(t.Memory, 128<<20)
	t.CPUs = min(cmp.Or(t.CPUs, min(max(runtime.GOMAXPROCS(0)/2, 1), 4)), 256)
	s.chunkSize, s.blockSize = cmp.Or(s.chunkSize, format.MaxChunk), cmp.Or(s.blockSize, 4<<20)
	if s.fake != nil {
		s.fs, s.listen = s.fake.Disk, s.fake.Listen
	}
	if s.fs == nil {
		s.fs = vfs.OS{Shared: shared}
	}
	spoolDir, err := vfs.ExpandHome(spoolDir)
	if err != nil {
		return nil, fmt.Errorf("the spool: %w", err)
	}
	return &node{
		seams: s, transfer: t, store: store, spoolDir: spoolDir, log: cmp.Or(log, slog.New(slog.DiscardHandler)),
		up: object.NewMeter(t.Bandwidth), down: object.NewMeter(t.Bandwidth),
	}, nil
}

// linkMemory is the part of the budget for uploads and downloads. Writes to the spool have the rest.
func (n *node) linkMemory() int { return n.transfer.Memory / 4 * 3 }

func (n *node) spoolMemory() int { return n.transfer.Memory / 4 }

// spool returns a run's part of the spool, or nil if there is no spool.
func (n *node) spool(run uuid.UUID) *spool.Spool {
	if n.spoolDir == "" {
		return nil
	}
	return spool.Open(n.fs, n.spoolDir, run, n.store.String())
}

func (n *node) uploader(rank, world int) *upload.Uploader {
	compression := [...]upload.Compression{CompressAuto: upload.Auto, CompressOn: upload.On, CompressOff: upload.Off}
	return upload.New(upload.Config{
		Store: n.store, Meter: n.up, Activity: &n.activity, BlockSize: n.blockSize, Memory: n.linkMemory(), CPUs: n.transfer.CPUs,
		Compression: compression[n.transfer.Compression], NoBorrowing: n.transfer.FullUploads, Rank: rank, World: world,
	})
}

// fetchConfig is for reading checkpoints from a spool, which may be nil, and the store.
func (n *node) fetchConfig(from *spool.Spool) fetch.Config {
	return fetch.Config{Store: n.store, Spool: from, Meter: n.down, Activity: &n.activity, Memory: n.linkMemory(), Logger: n.log, Warn: n.warn}
}
