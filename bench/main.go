// Bench measures Cairn beside the machine's raw limits and the installed peers,
// and holds the figures to their targets. See docs/performance.md.
//
//	bench/install-peers.sh
//	go run ./bench -quick
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cairnckpt/cairn/internal/base/units"
)

// A group is the measurements that share a set-up, and their targets.
type group struct {
	name string
	run  func(*bench, context.Context) error
}

func groups() []group {
	return []group{
		{"disk", (*bench).onDisk},
		{"tmpfs", (*bench).onTmpfs},
		{"first", (*bench).firstSaves},
		{"ranks", (*bench).severalRanks},
		{"python", (*bench).binding},
		{"small", (*bench).smallTensors},
		{"million", (*bench).millionTensors},
		{"objects", (*bench).smallObjects},
		{"link", (*bench).shapedLink},
		{"cpu", (*bench).clientCPU},
		{"auto", (*bench).autoCompression},
		{"s3", (*bench).onS3},
		{"shared", (*bench).sharedDownloads},
		{"codec", (*bench).compression},
		{"finetune", (*bench).fineTune},
		{"embedding", (*bench).embeddingTable},
		{"keep", (*bench).keepAll},
		{"incremental", (*bench).keepIncremental},
		{"scale", (*bench).scale},
		{"idle", (*bench).idle},
		{"memory", (*bench).memory},
		{"growth", (*bench).growth},
		{"recovery", (*bench).recovery},
	}
}

// settings are what the flags say.
type settings struct {
	size, linkRate         byteCount
	ranks, rounds, world   int
	dir, tmpfs, peers      string
	store, sample          string
	only                   []string
	json, check, netns     bool
	chartFile, profileFile string
	seriesChartFile        string
	seed                   uint64
}

// fullSize is the size of state at which the targets are stated. Workloads of
// other sizes keep their proportion to it.
const fullSize = 1 << 30

// share returns a count of a full run, in proportion to a state that is smaller.
func (s settings) share(count int) int {
	return int(int64(count) * int64(min(s.size, fullSize)) / fullSize)
}

type byteCount int

func (n byteCount) String() string { return units.FormatBytes(int64(n)) }

func (n *byteCount) Set(s string) error {
	parsed, err := units.ParseBytes(s)
	*n = byteCount(parsed)
	return err
}

// bench is one run.
type bench struct {
	settings
	*report
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if role := os.Getenv(roleVariable); role != "" {
		err = playRole(ctx, role)
	} else {
		err = run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string, stderr io.Writer) (settings, error) {
	var names []string
	for _, g := range groups() {
		names = append(names, g.name)
	}
	s := settings{size: fullSize, linkRate: 500e6}
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.SetOutput(stderr)
	f.Var(&s.size, "size", "`bytes` of state, over all ranks")
	f.Var(&s.linkRate, "cap", "`bytes` a second that the shaped link carries in all")
	f.IntVar(&s.ranks, "ranks", 1, "ranks that save and restore at once in the disk and tmpfs groups")
	f.IntVar(&s.rounds, "rounds", 3, "measurements of each figure")
	f.IntVar(&s.world, "world", 1024, "simulated ranks, and tensors on each, in the scale and idle groups")
	f.StringVar(&s.dir, "dir", ".cache", "a `directory` on the disk to measure")
	f.StringVar(&s.tmpfs, "tmpfs", "/dev/shm", "a `directory` in memory")
	f.StringVar(&s.peers, "peers", filepath.Join(".cache", "peers"), "the `directory` that install-peers.sh filled")
	f.StringVar(&s.store, "store", "", "the `URL` of a real store for the link, cpu and auto groups")
	f.StringVar(&s.sample, "sample", "", "a safetensors `file` for the codec group (default: generated state)")
	f.StringVar(&s.chartFile, "chart", "", "draw the disk and tmpfs groups in this SVG `file`")
	f.StringVar(&s.seriesChartFile, "series-chart", "", "draw the recovery group's series of failures in this SVG `file`")
	f.Uint64Var(&s.seed, "seed", 1, "of the recovery group's series of failures")
	f.BoolVar(&s.netns, "netns", false, "give each host of the recovery group a network namespace, and shape its link with tc")
	f.StringVar(&s.profileFile, "cpuprofile", "", "write a CPU profile of this process to a `file`")
	f.BoolVar(&s.json, "json", false, "print the results as JSON")
	f.BoolVar(&s.check, "check", false, "fail if a target is missed")
	only := f.String("only", strings.Join(names, ","), "the `groups` to run")
	quick := f.Bool("quick", false, "default to -size 128MiB -world 256")
	if err := f.Parse(args); err != nil {
		return s, err
	}
	if *quick {
		s.size, s.world = 128<<20, 256
		_ = f.Parse(args) // the flags that were given prevail
	}
	s.only = strings.Split(*only, ",")
	for _, name := range s.only {
		if !slices.Contains(names, name) {
			return s, fmt.Errorf("there is no group %q: choose from %s", name, strings.Join(names, ", "))
		}
	}
	if f.NArg() > 0 || s.size < 1<<20 || s.linkRate < 1 || s.ranks < 1 || s.ranks > 64 || s.rounds < 1 || s.world < 16 {
		return s, errors.New("give only flags, with a -size of at least 1MiB, 1 to 64 -ranks, a -world of at least 16, and -rounds and -cap above zero")
	}
	if s.netns && s.store != "" {
		return s, errors.New("no -store can be reached from the namespaces of -netns")
	}
	return s, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	s, err := parse(args, stderr)
	if err != nil {
		return err
	}
	if s.netns {
		return isolate(ctx, args, stdout, stderr)
	}
	return measure(ctx, s, stdout, stderr)
}

func measure(ctx context.Context, s settings, stdout, stderr io.Writer) (err error) {
	if s.profileFile != "" {
		f, err := os.Create(s.profileFile)
		if err == nil {
			err = pprof.StartCPUProfile(f)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	distrust, err := trustServers()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, distrust()) }()
	r := newReport(s)
	text := stdout
	if s.json {
		text = stderr
	}
	r.printHeading(text)
	for _, g := range groups() {
		if !slices.Contains(s.only, g.name) {
			continue
		}
		start := time.Now()
		r.group = g.name
		if err := g.runIn(ctx, bench{s, r}); err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
		r.printGroup(text, time.Since(start))
		debug.FreeOSMemory()
	}
	r.printTargets(text)
	if s.json {
		err = r.writeJSON(stdout)
	}
	if s.chartFile != "" {
		err = errors.Join(err, os.WriteFile(s.chartFile, r.chart(), 0o666))
	}
	if s.seriesChartFile != "" {
		err = errors.Join(err, os.WriteFile(s.seriesChartFile, r.seriesChart(), 0o666))
	}
	if n := r.count(missed); s.check && n > 0 {
		err = errors.Join(err, fmt.Errorf("%d of %d targets were missed", n, len(r.Targets)))
	}
	return err
}

// runIn gives the group directories of its own, and removes them afterwards.
func (g group) runIn(ctx context.Context, b bench) (err error) {
	for _, dir := range []*string{&b.dir, &b.tmpfs} {
		*dir, err = filepath.Abs(*dir) // Orbax refuses a relative path
		if err != nil {
			return err
		}
		if err := os.MkdirAll(*dir, 0o777); err != nil {
			return err
		}
		*dir, err = os.MkdirTemp(*dir, "cairn-bench-")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(*dir)) }()
	}
	return g.run(&b, ctx)
}

// A turn takes one measurement of one contestant.
type turn func(context.Context) error

// interleave takes every turn once a round. Each round starts one turn later than the
// last, so that drift in the machine affects all alike. Warm-up rounds go unrecorded.
func (b *bench) interleave(ctx context.Context, warmUps int, turns ...turn) error {
	defer func() { b.warmingUp = false }()
	for round := range warmUps + b.rounds {
		b.warmingUp = round < warmUps
		for i := range turns {
			runtime.GC() // as package testing does, so that none pays for another's garbage
			if err := errors.Join(ctx.Err(), turns[(round+i)%len(turns)](ctx)); err != nil {
				return err
			}
		}
	}
	return nil
}

func timed(do func() error) (float64, error) {
	start := time.Now()
	err := do()
	return time.Since(start).Seconds(), err
}

// closing is for defer: it adds the error of closing c to *err.
func closing(err *error, c io.Closer) { *err = errors.Join(*err, c.Close()) }
