package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/open"
)

//go:embed sharded.py
var shardedScript string

// pair is how many processes the ranks group has.
const pair = 2

// A pairOrder is for one of two processes, Cairn's or DCP's, that save rows and restore columns.
// The answer is the seconds that it took.
type pairOrder struct {
	Do      string `json:"do"` // start, step, save, commit, restore or check
	Rank    int    `json:"rank"`
	Size    int    `json:"size"`
	Dir     string `json:"dir"`
	Store   string `json:"store"`
	Tensors model  `json:"tensors,omitempty"` // their shapes, for DCP
}

type pairOfProcesses []*child[pairOrder, float64]

// ask has both act at once, and returns the seconds of the slower.
func (p pairOfProcesses) ask(o pairOrder) (float64, error) {
	seconds := make([]float64, len(p))
	_, err := slowest(len(p), func(rank int) (err error) {
		o := o
		o.Rank = rank
		seconds[rank], err = p[rank].ask(o)
		if err != nil { // The other would wait for it.
			_ = p[1-rank].cmd.Process.Kill()
		}
		return err
	})
	return slices.Max(seconds), err
}

func (p pairOfProcesses) Close() error {
	_, err := slowest(len(p), func(rank int) error { return p[rank].Close() })
	return err
}

func startPair(command func() (*exec.Cmd, error)) (p pairOfProcesses, err error) {
	for range pair {
		var c *child[pairOrder, float64]
		cmd, err := command()
		if err == nil {
			c, err = startChild[pairOrder, float64](cmd)
		}
		if err != nil {
			for _, started := range p {
				closing(&err, started)
			}
			return nil, err
		}
		p = append(p, c)
	}
	return p, nil
}

// severalRanks has two processes on one node save half of each tensor's rows, and restore half of
// its columns from a cold disk. DCP does the same with DTensors, over gloo.
func (b *bench) severalRanks(ctx context.Context) (err error) {
	r, err := newRemote(ctx, "")
	if err != nil {
		return err
	}
	defer closing(&err, r)
	commands := map[string]func() (*exec.Cmd, error){"Cairn": func() (*exec.Cmd, error) { return roleCommand(ctx, pairRole) }}
	if python := b.peerProgram("torch", "python"); python != "" {
		commands["DCP"] = func() (*exec.Cmd, error) {
			cmd := exec.CommandContext(ctx, python, "-c", shardedScript)
			cmd.Env = append(os.Environ(), "GLOO_SOCKET_IFNAME=lo")
			return cmd, cmd.Err
		}
	}
	var turns []turn
	for name, command := range commands {
		p, startErr := startPair(command)
		if startErr != nil {
			return startErr
		}
		defer closing(&err, p)
		dir := filepath.Join(b.dir, name)
		if _, err := p.ask(pairOrder{Do: "start", Size: int(b.size), Dir: dir, Store: r.url.String(), Tensors: shapesOf(int(b.size))}); err != nil {
			return err
		}
		turns = append(turns, func(context.Context) error { return b.pairTurn(name, p, dir) })
	}
	if err := b.interleave(ctx, 2, turns...); err != nil {
		return err
	}
	b.atLeast("DCP's save / save, two processes", b.median("save: DCP")/b.median("save: Cairn"), 1.5)
	b.atLeast("DCP's resharded restore / restore", b.median("restore: DCP")/b.median("restore: Cairn"), 2)
	return nil
}

func (b *bench) pairTurn(name string, p pairOfProcesses, dir string) error {
	for _, do := range []string{"step", "save", "commit", "restore", "check"} {
		if do == "restore" {
			if err := evict(dir); err != nil {
				return err
			}
		}
		seconds, err := p.ask(pairOrder{Do: do})
		if err != nil {
			return err
		}
		if do == "save" || do == "restore" {
			b.record(do+": "+name, "s", seconds)
		}
	}
	return nil
}

// shapesOf returns the whole tensors of a model, without their bytes.
func shapesOf(size int) model {
	m := newLlama(size, 0, 1)
	for i := range m {
		m[i].data = nil
	}
	return m
}

// pairRank is one of Cairn's two processes. It has the other's rows too, to check its columns by.
type pairRank struct {
	rank    int
	rows    [pair]model
	columns shard.State
	job     *checkpoint.Job
	step    int64
	last    checkpoint.ID
}

func servePairRank(ctx context.Context) (err error) {
	var r pairRank
	err = answer(func(o pairOrder) (float64, error) { return timed(func() error { return r.obey(ctx, o) }) })
	if r.job != nil {
		closing(&err, r.job)
	}
	return err
}

func (r *pairRank) obey(ctx context.Context, o pairOrder) (err error) {
	switch o.Do {
	case "start":
		err = r.start(ctx, o)
	case "step":
		r.step++
		for _, m := range r.rows {
			m.flip(uint64(r.step))
		}
	case "save":
		r.last, err = r.job.Save(ctx, r.step, r.rows[r.rank].state())
	case "commit":
		err = r.job.Wait(ctx, r.last)
	case "restore":
		_, _, err = r.job.Restore(ctx, r.columns)
	case "check":
		err = checkColumns(r.columns, r.rows[:]...)
	}
	return err
}

func (r *pairRank) start(ctx context.Context, o pairOrder) error {
	r.rank = o.Rank
	for rank := range r.rows {
		r.rows[rank] = newLlama(o.Size, rank, pair)
	}
	r.columns = r.rows[0].columns(r.rank, pair)
	store, err := open.URL(ctx, o.Store)
	if err != nil {
		return err
	}
	r.job, err = checkpoint.Join(ctx, checkpoint.Config{
		Store: store, Spool: o.Dir, Rank: o.Rank, World: pair, Keep: retention.Policy{Last: 1},
		Transfer: checkpoint.Transfer{Compression: checkpoint.CompressOff},
	})
	return err
}

// columns returns empty buffers for one rank's share of the last dimension of each tensor.
func (m model) columns(rank, world int) shard.State {
	state := make(shard.State, len(m))
	for _, t := range m {
		last, count := len(t.whole)-1, 1
		offset, box := make([]int, len(t.whole)), slices.Clone(t.whole)
		offset[last] = t.whole[last] * rank / world
		box[last] = t.whole[last]*(rank+1)/world - offset[last]
		for _, n := range box {
			count *= n
		}
		data := shard.Mem(make([]byte, t.DType.Size(count))).As(t.DType)
		state[t.Name] = shard.Tensor(t.whole, shard.Piece{Data: data, Offset: offset, Shape: box})
	}
	return state
}

// checkColumns compares a state from [model.columns] with the rows of all ranks.
func checkColumns(columns shard.State, rows ...model) error {
	for i, t := range rows[0] {
		var whole []byte
		for _, m := range rows {
			whole = append(whole, m[i].data...)
		}
		piece, last := columns[t.Name].Pieces[0], len(t.whole)-1
		got, _ := piece.Data.Bytes()
		for row := range slices.Chunk(whole, t.DType.Size(t.whole[last])) {
			var same bool
			got, same = bytes.CutPrefix(got, row[t.DType.Size(piece.Offset[last]):][:t.DType.Size(piece.Shape[last])])
			if !same {
				return errors.New("the columns that were restored are not those of the rows that were saved")
			}
		}
	}
	return nil
}
