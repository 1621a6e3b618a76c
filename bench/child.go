package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

// roleVariable makes this program a child of the benchmark.
const roleVariable = "CAIRN_BENCH_ROLE"

// addrVariable gives a child the IP address to listen on.
const addrVariable = "CAIRN_BENCH_ADDR"

const (
	serverRole    = "server"
	tlsServerRole = "tls-server"
	scaleRole     = "scale"
	idleRole      = "idle"
	memoryRole    = "memory"
	launchRole    = "launch"
	pairRole      = "pair"
	rankRole      = "rank"
	isolatedRole  = "isolated"
)

func playRole(ctx context.Context, role string) error {
	switch role {
	case serverRole, tlsServerRole:
		return serveBlobs(role == tlsServerRole)
	case scaleRole:
		return answerInVirtualTime(simulateScale, func(r *scaleResult, store *memstore.Store) error { return r.timeCommit(ctx, store) })
	case idleRole:
		return answerInVirtualTime(simulateIdle, nil)
	case launchRole:
		return answer(func(q launchRequest) (launchTimes, error) { return measureLaunch(ctx, q) })
	case pairRole:
		return servePairRank(ctx)
	case memoryRole:
		return answer(func(q footprintRequest) (footprint, error) { return measureFootprint(ctx, q) })
	case rankRole:
		return serveRank(ctx)
	case isolatedRole:
		return runIsolated(ctx)
	}
	return fmt.Errorf("%s is set to the unknown role %q: unset it", roleVariable, role)
}

// answer is a child's side of the conversation.
func answer[Q, A any](reply func(Q) (A, error)) error {
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); in.More(); {
		var q Q
		if err := in.Decode(&q); err != nil {
			return err
		}
		a, err := reply(q)
		if err == nil {
			err = out.Encode(a)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// child is a process that answers each line of JSON with another, and ends with
// its input.
type child[Q, A any] struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *json.Decoder
	stderr bytes.Buffer
}

func startChild[Q, A any](cmd *exec.Cmd) (*child[Q, A], error) {
	c := &child[Q, A]{cmd: cmd}
	cmd.Stderr = &c.stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	c.in, c.out = in, json.NewDecoder(out)
	return c, cmd.Start()
}

// roleCommand runs this program again, under the wrapper if there is one.
func roleCommand(ctx context.Context, role string, wrapper ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := slices.Concat(wrapper, []string{self})
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	return cmd, nil
}

func startRole[Q, A any](ctx context.Context, role string) (*child[Q, A], error) {
	cmd, err := roleCommand(ctx, role)
	if err != nil {
		return nil, err
	}
	return startChild[Q, A](cmd)
}

// askRole has a new process answer one question.
func askRole[Q, A any](ctx context.Context, role string, q Q) (a A, err error) {
	c, err := startRole[Q, A](ctx, role)
	if err != nil {
		return a, err
	}
	defer closing(&err, c)
	return c.ask(q)
}

func (c *child[Q, A]) ask(q Q) (a A, err error) {
	if err = json.NewEncoder(c.in).Encode(q); err == nil {
		err = c.out.Decode(&a)
	}
	if err != nil {
		err = fmt.Errorf("%s did not answer: %w", c.cmd.Path, err)
	}
	return a, err
}

// Close waits for the process, and says why if it failed.
func (c *child[Q, A]) Close() error {
	if err := errors.Join(c.in.Close(), c.cmd.Wait()); err != nil {
		return fmt.Errorf("%s: %w\n%s", c.cmd.Path, err, c.stderr.Bytes())
	}
	return nil
}
