package doctor

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/cairnckpt/cairn/internal/store/contract"
	"github.com/cairnckpt/cairn/tier"
)

// reportIt is the fix for a store that passes the quick checks, and fails one of the full ones.
const reportIt = "run this again; if it fails the same way, do not train on this store, and send the report to Cairn's maintainers"

// tryFully makes the checks that show a store to be as Cairn expects in every way.
func (e *exam) tryFully(ctx context.Context) {
	d := &drill{exam: e}
	defer d.end()
	e.try(ctx, "contract", e.contract, "list", "create_only", "swap", "delete")
	e.try(ctx, "save", d.save, "list", "create_only", "swap", "download", "spool_space")
	e.try(ctx, "kill", d.kill, "save")
	e.try(ctx, "restore", d.restore, "kill")
	e.try(ctx, "copy", d.copy, "restore")
	e.try(ctx, "prune", d.prune, "restore")
}

// scratch returns an empty store among the probes, which the clean-up removes.
func (e *exam) scratch(name string) tier.Store {
	e.nested = true
	return e.Store.(tier.Nester).Below(e.name(name))
}

func (e *exam) contract(ctx context.Context) Check {
	stores, kept := 0, 0
	newStore := func() tier.Store {
		stores++
		return e.scratch("contract-" + strconv.Itoa(stores))
	}
	longer, cancel := outlast(ctx)
	defer cancel()
	var problems []error
	var skipped strings.Builder
	for _, check := range contract.Checks() {
		if ctx.Err() != nil {
			break
		}
		v := &verdict{ctx: longer}
		var alone sync.WaitGroup
		alone.Go(func() { check.Run(v, newStore) })
		alone.Wait()
		switch {
		case v.problem != nil:
			problems = append(problems, fmt.Errorf("%s: %w", check.Name, v.problem))
		case v.skipped != "":
			fmt.Fprintf(&skipped, "; %s", v.skipped)
		default:
			kept++
		}
	}
	if problems != nil {
		return failed(errors.Join(problems...), reportIt)
	}
	return passed("keeps %d parts of a store's contract, races included%s", kept, &skipped)
}

// verdict stands in for a test. The check must run in a goroutine of its own, which it may end.
type verdict struct {
	ctx     context.Context
	first   sync.Once
	problem error // the first, since the others often follow from it
	skipped string
}

func (v *verdict) Context() context.Context { return v.ctx }

func (*verdict) Helper() {}

func (v *verdict) Errorf(format string, args ...any) {
	v.first.Do(func() { v.problem = fmt.Errorf(format, args...) })
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.Errorf(format, args...)
	runtime.Goexit()
}

func (v *verdict) Skip(args ...any) {
	v.skipped = fmt.Sprint(args...)
	runtime.Goexit()
}
