package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/cairnckpt/cairn/checkpoint"
)

// launch runs this program once for each rank, as torchrun or srun would.
func launch(ctx context.Context, world int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	addr, err := freeAddr()
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)
	ctx, killAll := context.WithCancel(ctx)
	defer killAll()

	ranks, ended, id := make([]*exec.Cmd, world), make(chan error, world), rand.Text()
	for rank := range ranks {
		// Of two flags with one name, the later counts.
		cmd := exec.CommandContext(ctx, self, append(os.Args[1:], "-ranks=0", "-addr="+addr)...)
		cmd.Env = append(cmd.Environ(), fmt.Sprint("CAIRN_RANK=", rank), fmt.Sprint("CAIRN_WORLD_SIZE=", world), "CAIRN_LAUNCH_ID="+id)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Start(); err != nil {
			return err
		}
		ranks[rank] = cmd
		go func() { ended <- cmd.Wait() }()
	}
	var stopped error
	for running := world; running > 0; {
		select {
		case sig := <-signals:
			// One rank is enough, since Cairn tells the others. It may have ended already.
			_ = ranks[0].Process.Signal(sig)
		case failure := <-ended:
			running--
			exit, _ := errors.AsType[*exec.ExitError](failure)
			switch {
			case exit != nil && exit.ExitCode() == exitStopped:
				stopped = checkpoint.ErrStopped
			case failure != nil && err == nil:
				err = fmt.Errorf("a rank failed: %w", failure)
				killAll()
			}
		}
	}
	return cmp.Or(err, stopped)
}

// freeAddr finds a loopback port that is not in use, so that several jobs can share a machine.
func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
