package main

import (
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/cairnckpt/cairn/internal/base/vfs"
)

//go:embed peers.py
var peerScript string

// The peers, by the names that peers.py knows.
const (
	torchSave       = "torch.save"
	safetensorsSave = "safetensors"
	dcpSync         = "DCP save"
	dcpAsync        = "DCP async_save"
	orbax           = "Orbax"
)

type peerRequest struct {
	Do      string `json:"do"`
	Peer    string `json:"peer,omitempty"`
	Path    string `json:"path,omitempty"`
	Tensors model  `json:"tensors,omitempty"`
}

// peerTimes are seconds, as the peer's process took them.
type peerTimes struct{ Stall, Total float64 }

// interpreter is a Python environment, with a process for each rank.
type interpreter struct {
	peers []string
	ranks []*child[peerRequest, peerTimes]
}

type interpreters []*interpreter

// peerProgram returns the path of a program, or "" if it is not installed.
func (b *bench) peerProgram(environment, name string) string {
	path, err := filepath.Abs(filepath.Join(b.peers, environment, "bin", name))
	if _, statErr := os.Stat(path); err != nil || statErr != nil {
		return ""
	}
	return path
}

// startPeers gives the installed peers copies of the models.
func (b *bench) startPeers(ctx context.Context, models []model) (all interpreters, err error) {
	for _, env := range []struct {
		name  string
		peers []string
	}{{"torch", []string{torchSave, safetensorsSave, dcpSync, dcpAsync}}, {"orbax", []string{orbax}}} {
		python := b.peerProgram(env.name, "python")
		if python == "" {
			continue
		}
		in := &interpreter{peers: env.peers}
		all = append(all, in)
		for range models {
			threads := strconv.Itoa(max(runtime.GOMAXPROCS(0)/len(models), 1))
			cmd := exec.CommandContext(ctx, python, "-c", peerScript, env.name, threads)
			cmd.Env = append(os.Environ(), "JAX_PLATFORMS=cpu")
			c, err := startChild[peerRequest, peerTimes](cmd)
			if err != nil {
				return nil, errors.Join(err, all.Close())
			}
			in.ranks = append(in.ranks, c)
		}
	}
	if len(all) == 0 {
		return nil, nil
	}
	path := filepath.Join(b.tmpfs, "state")
	for rank, m := range models {
		err = errors.Join(err, m.writeFile(path))
		for _, in := range all {
			_, askErr := in.ranks[rank].ask(peerRequest{Do: "adopt", Path: path, Tensors: m})
			err = errors.Join(err, askErr)
		}
	}
	if err = errors.Join(err, os.Remove(path)); err != nil {
		return nil, errors.Join(err, all.Close())
	}
	return all, nil
}

// writeFile writes the tensors end to end.
func (m model) writeFile(path string) (err error) {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer closing(&err, f)
	for _, t := range m {
		if _, err := f.Write(t.data); err != nil {
			return err
		}
	}
	return nil
}

func (all interpreters) Close() (err error) {
	for _, in := range all {
		for _, c := range in.ranks {
			closing(&err, c)
		}
	}
	return err
}

// ask has every rank act at once, and returns the times of the slowest.
func (in *interpreter) ask(do, peer, dir string) (peerTimes, error) {
	stalls, totals := make([]float64, len(in.ranks)), make([]float64, len(in.ranks))
	_, err := slowest(len(in.ranks), func(rank int) error {
		times, err := in.ranks[rank].ask(peerRequest{Do: do, Peer: peer, Path: filepath.Join(dir, strconv.Itoa(rank))})
		stalls[rank], totals[rank] = times.Stall, times.Total
		return err
	})
	return peerTimes{slices.Max(stalls), slices.Max(totals)}, err
}

func (b *bench) peerTurns(all interpreters, dir string, disk bool) (turns []turn) {
	for _, in := range all {
		for _, peer := range in.peers {
			turns = append(turns, func(context.Context) error { return b.peerTurn(in, peer, dir, disk) })
		}
	}
	return turns
}

func (b *bench) peerTurn(in *interpreter, peer, dir string, disk bool) error {
	if _, err := in.ask("step", peer, dir); err != nil {
		return err
	}
	// Only now, so that the save gets pages that were just freed: a virtual
	// machine may have handed idle ones back to its host.
	if err := discard(dir); err != nil {
		return err
	}
	save, err := in.ask("save", peer, dir)
	if err != nil {
		return err
	}
	b.record("save: "+peer, "s", save.Total)
	if disk && (peer == dcpAsync || peer == orbax) {
		b.record("stall: "+peer, "s", save.Stall)
	}
	if disk {
		err = b.recordCached(peer, dir)
	}
	_, stepErr := in.ask("step", peer, dir)
	if err := errors.Join(err, stepErr, evict(dir)); err != nil {
		return err
	}
	load, err := in.ask("load", peer, dir)
	b.record("restore: "+peer, "s", load.Total)
	return err
}

// discard removes dir durably, so that the next fsync does not pay for it.
func discard(dir string) error {
	return errors.Join(os.RemoveAll(dir), vfs.OS{}.SyncDir(filepath.Dir(dir)))
}
