package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed binding.py
var bindingScript string

// A bindingOrder is for the one Python process of the python group. The answer is the seconds that
// it took. An order that is measured has the name of its figure.
type bindingOrder struct {
	Do      string `json:"do"`
	Dir     string `json:"dir,omitempty"`
	Store   string `json:"store,omitempty"`
	Tensors model  `json:"tensors,omitempty"`
}

// binding has the Python package and DCP save and restore the same tensors.
func (b *bench) binding(ctx context.Context) error {
	if python := b.peerProgram("torch", "python"); python != "" {
		if err := b.measureBinding(ctx, python); err != nil {
			return err
		}
	}
	b.atLeast("DCP's save / save", b.median("save: dcp.save")/b.median("save: cairnckpt"), 1.5)
	b.atLeast("DCP async_save stall / copying stall", b.median("stall: dcp.async_save")/b.median("stall: cairnckpt copy"), 1.5)
	b.atLeast("DCP's restore / restore", b.median("restore: dcp.load")/b.median("restore: cairnckpt"), 2)
	return nil
}

func (b *bench) measureBinding(ctx context.Context, python string) (err error) {
	site, dir := filepath.Join(b.dir, "site"), filepath.Join(b.dir, "saves")
	install := exec.CommandContext(ctx, python, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, "./adapters/python")
	if out, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("installing cairnckpt, which needs the top of the repository as the directory: %w\n%s", err, out)
	}
	r, err := newRemote(ctx, "")
	if err != nil {
		return err
	}
	defer closing(&err, r)
	cmd := exec.CommandContext(ctx, python, "-c", bindingScript)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+site)
	trainer, err := startChild[bindingOrder, float64](cmd)
	if err != nil {
		return err
	}
	defer closing(&err, trainer)
	if _, err := trainer.ask(bindingOrder{Dir: dir, Store: r.url.String(), Tensors: shapesOf(int(b.size))}); err != nil {
		return err
	}
	var turns []turn
	for _, orders := range [][]string{
		{"change", "save: cairnckpt", "settle", "change", "restore: cairnckpt", "check"},
		{"remove", "change", "save: dcp.save", "settle", "change", "restore: dcp.load", "check"},
		{"change", "save: StorageWriter", "settle", "change", "restore: StorageReader", "check"},
		{"change", "stall: cairnckpt copy", "settle"},
		{"remove", "change", "stall: dcp.async_save", "settle"},
		{"change", "stall: cairnckpt borrow", "settle"},
	} {
		turns = append(turns, func(context.Context) error { return b.bindingTurn(trainer, dir, orders) })
	}
	return b.interleave(ctx, 1, turns...)
}

func (b *bench) bindingTurn(trainer *child[bindingOrder, float64], dir string, orders []string) error {
	for _, do := range orders {
		if strings.HasPrefix(do, "restore: ") {
			if err := evict(dir); err != nil {
				return err
			}
		}
		seconds, err := trainer.ask(bindingOrder{Do: do})
		if err != nil {
			return err
		}
		if strings.Contains(do, ": ") {
			b.record(do, "s", seconds)
		}
	}
	return nil
}
