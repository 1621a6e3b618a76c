// Package procs starts, watches and kills the ranks of a job on one machine.
package procs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"
)

// Process is a running or finished command.
type Process struct {
	*os.Process
	output buffer
	done   chan struct{}
	err    error // set before done is closed
	status int   // likewise
}

// Start runs cmd, and keeps what it prints.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.Process = cmd.Process
	go func() {
		p.err = cmd.Wait()
		p.status = cmd.ProcessState.ExitCode()
		close(p.done)
	}()
	return p, nil
}

// Output returns what the process has printed so far, on both streams.
func (p *Process) Output() string { return p.output.String() }

// Wait waits for the process to end. A failure comes with its output.
func (p *Process) Wait() error {
	<-p.done
	if p.err != nil {
		return fmt.Errorf("process %d: %w\n%s", p.Pid, p.err, p.Output())
	}
	return nil
}

// Status waits for the process to end, and returns its exit status. That is -1 if a signal ended it.
func (p *Process) Status() int {
	<-p.done
	return p.status
}

// Await waits until the output matches pattern, and fails if the process ends first.
func (p *Process) Await(ctx context.Context, pattern *regexp.Regexp) error {
	for !pattern.MatchString(p.Output()) {
		select {
		case <-time.After(2 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %q: %w\n%s", pattern, context.Cause(ctx), p.Output())
		case <-p.done:
			if !pattern.MatchString(p.Output()) {
				return fmt.Errorf("process %d ended before it printed %q:\n%s", p.Pid, pattern, p.Output())
			}
		}
	}
	return nil
}

// Job is the processes of one launch, by rank.
type Job []*Process

// Launch starts a command for each rank. These three variables are all that
// Cairn needs from a launcher.
func Launch(world int, command func(rank int) *exec.Cmd) (Job, error) {
	var job Job
	id := rand.Text()
	for rank := range world {
		cmd := command(rank)
		cmd.Env = append(cmd.Environ(), fmt.Sprint("CAIRN_RANK=", rank), fmt.Sprint("CAIRN_WORLD_SIZE=", world), "CAIRN_LAUNCH_ID="+id)
		p, err := Start(cmd)
		if err != nil {
			job.Kill()
			return nil, err
		}
		job = append(job, p)
	}
	return job, nil
}

// Kill ends every rank as kill -9 does, and waits until they have gone.
func (j Job) Kill() {
	for _, p := range j {
		_ = p.Kill() // it may have ended already
	}
	_ = j.Wait()
}

// Wait waits for every rank to end.
func (j Job) Wait() (err error) {
	for _, p := range j {
		err = errors.Join(err, p.Wait())
	}
	return err
}

// Output returns what the ranks have printed, one rank after another.
func (j Job) Output() string {
	var all strings.Builder
	for _, p := range j {
		all.WriteString(p.Output())
	}
	return all.String()
}

// buffer is a strings.Builder that may be read while it is written.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
