package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed dcp.py
var dcpScript string

// dcpServer is an interpreter that has imported PyTorch, and forks a rank for each connection.
// That spares each launch seconds of CPU time, which the jobs beside it would feel.
type dcpServer struct {
	*child[string, bool]
	socket string
}

// startDCP returns nil if PyTorch is not installed.
func (b *bench) startDCP(ctx context.Context) (*dcpServer, error) {
	python := b.peerProgram("torch", "python")
	if python == "" {
		return nil, nil
	}
	c, err := startChild[string, bool](exec.CommandContext(ctx, python, "-c", dcpScript))
	if err != nil {
		return nil, err
	}
	s := &dcpServer{c, filepath.Join(b.tmpfs, "dcp")}
	if _, err := s.ask(s.socket); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// dcpRank is one of the server's forks.
type dcpRank struct {
	process *os.Process
	conn    net.Conn
	out     *json.Decoder
}

// fork starts a rank in a network namespace, or on loopback if that is empty.
func (s *dcpServer) fork(namespace string) (process, error) {
	conn, err := net.Dial("unix", s.socket)
	if err != nil {
		return nil, err
	}
	r := &dcpRank{conn: conn, out: json.NewDecoder(conn)}
	var pid int
	if err = r.exchange(namespace, &pid); err == nil {
		r.process, err = os.FindProcess(pid)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return r, nil
}

func (r *dcpRank) exchange(question, answer any) error {
	if err := json.NewEncoder(r.conn).Encode(question); err != nil {
		return err
	}
	return r.out.Decode(answer)
}

func (r *dcpRank) ask(o order) (outcome, error) {
	request := struct {
		order
		Tensors model `json:"tensors,omitempty"`
	}{order: o}
	if o.Do == doStart {
		request.Tensors = newLlama(o.Place.Size, o.Place.Rank, hosts)
	}
	var reply struct {
		outcome
		Error string
	}
	err := r.exchange(request, &reply)
	if reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return reply.outcome, err
}

func (r *dcpRank) kill() {
	_ = r.process.Kill() // It may have ended already.
}

// Close waits for the end of a rank that has been killed.
func (r *dcpRank) Close() error {
	_, err := io.Copy(io.Discard, r.conn)
	// LLVM's OpenMP, if PyTorch uses that, leaves this file behind when it is killed.
	_ = os.Remove(fmt.Sprintf("/dev/shm/__KMP_REGISTERED_LIB_%d_%d", r.process.Pid, os.Getuid()))
	return errors.Join(err, r.conn.Close())
}
