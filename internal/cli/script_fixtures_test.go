package cli_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/open"
)

// unruly would clear the screen, start a new line and reverse the text.
const unruly = "\x1b[2J\nfake\u009b\u202e"

// weights FILE SEED [unruly] writes three tensors of 16 KiB as safetensors.
func weights(ts *testscript.TestScript, args []string) {
	const size = 16 << 10
	names, note := []string{"model.layers.0/w", "model.layers.1/w", "opt.m"}, "hello"
	if len(args) > 2 {
		names[0], note = unruly, unruly
	}
	header := map[string]any{"__metadata__": map[string]string{"note": note}}
	for i, name := range names {
		header[name] = map[string]any{"dtype": "F32", "shape": []int{64, 64}, "data_offsets": []int{i * size, (i + 1) * size}}
	}
	text, err := json.Marshal(header)
	ts.Check(err)
	file := append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	random := rand.New(rand.NewPCG(uint64(number(ts, args[1])), 0))
	for range len(names) * size / 4 {
		file = binary.LittleEndian.AppendUint32(file, math.Float32bits(float32(random.NormFloat64())))
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), file, 0o666))
}

// damage DIR ID flips a bit in the middle of a checkpoint's shard.
func damage(ts *testscript.TestScript, args []string) {
	shards, err := filepath.Glob(filepath.Join(ts.MkAbs(args[0]), "saves", "*", args[1], "*shard*"))
	if err != nil || len(shards) != 1 {
		ts.Fatalf("found the shards %v: %v", shards, err)
	}
	data := []byte(ts.ReadFile(shards[0]))
	data[len(data)/2] ^= 1
	ts.Check(os.Chmod(shards[0], 0o600))
	ts.Check(os.WriteFile(shards[0], data, 0o600))
}

// garble STORE replaces the catalog by what is none.
func garble(ts *testscript.TestScript, args []string) {
	ctx := context.Background()
	store, err := open.With(ctx, args[0], confined(ts.Getenv))
	ts.Check(err)
	_, version, err := store.Load(ctx, format.CatalogName, "")
	ts.Check(err)
	_, err = store.Swap(ctx, format.CatalogName, version, []byte("{"))
	ts.Check(err)
}

// train [-keep N] [-cut] [-differ] [-nan] [-loader] STORE STEP... runs a job of two ranks, with the
// spools $WORK/spool0 and $WORK/spool1. With -cut, rank 1 cannot upload its last
// save, and the job dies without closing. With -differ, the ranks disagree on a
// replicated tensor. With -nan, rank 1 has a NaN. With -loader, each rank has a JSON value of its own.
func train(ts *testscript.TestScript, args []string) {
	flags := flag.NewFlagSet("train", flag.ContinueOnError)
	keep, cut := flags.Int("keep", 0, ""), flags.Bool("cut", false, "")
	differ, nan := flags.Bool("differ", false, ""), flags.Bool("nan", false, "")
	loader := flags.Bool("loader", false, "")
	ts.Check(flags.Parse(args))
	var steps []int64
	for _, text := range flags.Args()[1:] {
		steps = append(steps, int64(number(ts, text)))
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	store, err := open.With(ctx, flags.Arg(0), confined(ts.Getenv))
	ts.Check(err)

	var ranks errgroup.Group
	var dead atomic.Bool
	var jobs [2]*checkpoint.Job
	for rank := range jobs {
		var last atomic.Bool
		link := memstore.Intercept(store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
			if dead.Load() || rank == 1 && last.Load() && op.Kind == memstore.OpCreate && strings.Contains(op.Name, "shard") {
				return errors.New("the link is down " + unruly)
			}
			return do(ctx)
		})
		cfg := checkpoint.Config{Store: store, Spool: ts.MkAbs(fmt.Sprint("spool", rank)), Rank: rank, World: 2, Keep: retention.Policy{Last: *keep}}
		if *cut {
			cfg.Store, cfg.DrainTimeout = link, 500*time.Millisecond
		}
		ranks.Go(func() (err error) {
			if jobs[rank], err = checkpoint.Join(ctx, cfg); err != nil {
				return err
			}
			jobs[rank].StartOver()
			for i, step := range steps {
				last.Store(i == len(steps)-1)
				state := shard.State{
					"w":    shard.Rows(shard.Mem([]float32{float32(step), float32(rank)}), rank, 2, 2),
					"seed": shard.PerRank(shard.Scalar(&step)),
					"conf": shard.JSON(&step),
				}
				if *differ {
					state["bn.mean"] = shard.Scalar(&rank)
				}
				if *loader {
					state["loader"] = shard.PerRank(shard.JSON(&rank))
				}
				if *nan && rank == 1 {
					state["w"] = shard.Rows(shard.Mem([]float32{0, float32(math.NaN())}), rank, 2, 2)
				}
				id, err := jobs[rank].Save(ctx, step, state)
				if err == nil && (!*cut || !last.Load()) {
					err = jobs[rank].Wait(ctx, id)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	ts.Check(ranks.Wait())
	if *cut {
		run, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{})
		for ts.Check(err); !dead.Load(); time.Sleep(10 * time.Millisecond) {
			s, err := run.Status(ctx)
			ts.Check(err)
			dead.Store(s.Pending != checkpoint.ID{} && !s.Ranks[0].Behind && s.Ranks[1].Error != "")
		}
	}
	for _, job := range jobs {
		ranks.Go(job.Close)
	}
	if err := ranks.Wait(); (err != nil) != *cut {
		ts.Fatalf("closing the job gave %v", err)
	}
}

// age [STORE] makes the signs of life in a store, by default $STORE, an hour older.
func age(ts *testscript.TestScript, args []string) {
	if a, ok := ts.Value(accountKey{}).(*account); ok {
		a.clock.ahead.Add(int64(time.Hour))
		return
	}
	if ts.Getenv("BUCKET") != "" {
		ts.Setenv(agedAt, time.Now().Format(time.RFC3339Nano))
		time.Sleep(time.Second) // A server may round its times down to that.
		return
	}
	beats, err := filepath.Glob(filepath.Join(append(args, ts.Getenv("STORE"))[0], "group/*/*/*/beat*/*"))
	ts.Check(err)
	for _, beat := range beats {
		ts.Check(os.Chtimes(beat, time.Time{}, time.Now().Add(-time.Hour)))
	}
}

// agedAt is the variable that has when a script on S3 last called age.
const agedAt = "AGED_AT"

var lastModified = regexp.MustCompile(`<LastModified>(.*?)<`)

// aging stands in for putting a real server's clock forward. In listings, it makes what was written
// before a given time an hour older.
type aging struct {
	*http.Transport
	at string
}

func (a aging) Do(req *http.Request) (*http.Response, error) {
	resp, err := a.RoundTrip(req)
	at, unset := time.Parse(time.RFC3339, a.at)
	if err != nil || unset != nil || !req.URL.Query().Has("list-type") {
		return resp, err
	}
	listing, err := io.ReadAll(resp.Body)
	err = errors.Join(err, resp.Body.Close())
	resp.Body = io.NopCloser(bytes.NewReader(lastModified.ReplaceAllFunc(listing, func(element []byte) []byte {
		modified, _ := time.Parse(time.RFC3339, string(lastModified.FindSubmatch(element)[1]))
		if modified.Before(at) {
			modified = modified.Add(-time.Hour)
		}
		return []byte("<LastModified>" + modified.Format(time.RFC3339Nano) + "<")
	})))
	return resp, err
}

const rehydration = time.Hour

// clock is the Blob service's, which scripts can put forward.
type clock struct{ ahead atomic.Int64 }

func (c *clock) now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

type accountKey struct{}

// account is a script's Blob service.
type account struct {
	*blobfake.Server
	clock            *clock
	arrived, release chan struct{} // of the request that is being held
}

// blob acts on the service:
//
//	another JSON   replaces it by one with those options, for which $STORE may do anything
//	names          prints the blobs, and the names that have staged blocks
//	stats          prints the requests since the last time
//	lease TEXT     leases the blobs with TEXT in their names; unlease undoes it
//	later          lets a rehydration finish
//	refuse OP TEXT denies such requests for blobs with TEXT in their names
//	hold OP TEXT N holds up the Nth such request for a blob with TEXT in its name
//	await          waits for that request to arrive
//	release        lets it go on
func blob(ts *testscript.TestScript, args []string) {
	a := ts.Value(accountKey{}).(*account)
	switch args[0] {
	case "another":
		var opts blobfake.Options
		ts.Check(json.Unmarshal([]byte(args[1]), &opts))
		server, err := blobfake.Start(opts)
		ts.Check(err)
		ts.Defer(server.Close)
		a.Server = server
		ts.Setenv("STORE", server.BareURL("store")+"?"+server.AccountSAS())
		ts.Setenv("CONTAINER_ONLY", server.URL("store"))
		ts.Setenv("EXPIRING", server.BareURL("store")+"?"+server.DelegationSAS(time.Now().Add(3*time.Hour)))
	case "names":
		fmt.Fprint(ts.Stdout(), strings.Join(append(a.Names(), a.Unfinished()...), "\n"))
	case "stats":
		fmt.Fprintf(ts.Stdout(), "%+v\n", a.Stats())
		a.ResetStats()
	case "lease", "unlease":
		for _, name := range a.Names() {
			if strings.Contains(name, args[1]) {
				a.Protect(name, map[string]blobfake.Protection{"lease": blobfake.Leased}[args[0]])
			}
		}
	case "later":
		a.clock.ahead.Add(int64(2 * rehydration))
	case "refuse":
		a.Inject(func(r blobfake.Request) (fault blobfake.Fault) {
			if r.Op == blobfake.Op(args[1]) && strings.Contains(r.Name, args[2]) {
				fault.Status = http.StatusForbidden
			}
			return fault
		})
	case "hold":
		a.hold(ts, blobfake.Op(args[1]), args[2], int64(number(ts, args[3])))
	case "await":
		select {
		case <-a.arrived:
		case <-time.After(time.Minute):
			ts.Fatalf("the request never came")
		}
	case "release":
		a.release <- struct{}{}
	default:
		ts.Fatalf("unknown verb")
	}
}

func (a *account) hold(ts *testscript.TestScript, op blobfake.Op, text string, nth int64) {
	arrived, release := make(chan struct{}), make(chan struct{})
	a.arrived, a.release = arrived, release
	ts.Defer(func() { close(release) })
	var seen atomic.Int64
	a.Inject(func(r blobfake.Request) blobfake.Fault {
		if r.Op == op && strings.Contains(r.Name, text) && seen.Add(1) == nth {
			close(arrived)
			<-release
		}
		return blobfake.Fault{}
	})
}
