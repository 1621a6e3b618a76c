package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

// answerInVirtualTime answers one question by a simulation in which computing takes no time. A few
// real cores would slow many ranks down, and so flatter their request rates. Only a test may have
// such a clock, so this process poses as one. After, if it is not nil, runs by the real clock.
func answerInVirtualTime[Q, A any](simulate func(context.Context, Q, *memstore.Store) (A, error), after func(*A, *memstore.Store) error) error {
	var q Q
	if err := json.NewDecoder(os.Stdin).Decode(&q); err != nil {
		return err
	}
	reply := json.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr // for the testing package
	simulation := func(t *testing.T) {
		store := memstore.New()
		var result A
		var err error
		synctest.Test(t, func(t *testing.T) { result, err = simulate(t.Context(), q, store) })
		if err == nil && after != nil {
			err = after(&result, store)
		}
		if err = errors.Join(err, reply.Encode(result)); err != nil {
			t.Fatal(err)
		}
	}
	testing.Main(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "simulation", F: simulation}}, nil, nil)
	return nil
}

// afterLatency delays a request as a store in the same region would.
func afterLatency(ctx context.Context, do func(context.Context) error) error {
	if err := wait.Sleep(ctx, 2*time.Millisecond+rand.N(8*time.Millisecond)); err != nil {
		return err
	}
	return do(ctx)
}
