package main

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/retention"
)

const mib = 1 << 20

func (b *bench) onDisk(ctx context.Context) error {
	if err := b.local(ctx, b.dir, true); err != nil {
		return err
	}
	b.atMost("save / best raw write and fsync", b.median("save: Cairn")/b.median("save: raw, best"), 1.1)
	b.atMost("restore / best raw read", b.median("restore: Cairn")/b.median("restore: raw, best"), 1.1)
	b.peerTargets(1.3, 1.3)
	b.atMost("snapshot stall / parallel memcpy", b.median("stall: Cairn Copy")/b.median("stall: raw memcpy"), 1.2)
	b.atLeast("DCP async_save stall / snapshot stall", b.median("stall: "+dcpAsync)/b.median("stall: Cairn Copy"), 1.3)
	b.atLeast("Orbax stall / borrowed stall", b.median("stall: "+orbax)/b.median("stall: Cairn Borrow"), 10)
	return nil
}

func (b *bench) onTmpfs(ctx context.Context) error {
	if err := b.local(ctx, b.tmpfs, false); err != nil {
		return err
	}
	b.atMost("save / best raw write with checksums", b.median("save: Cairn")/b.median("save: raw, best"), 1.15)
	b.peerTargets(3, 1)
	return nil
}

func (b *bench) peerTargets(saveLead, restoreLead float64) {
	peers := []string{torchSave, safetensorsSave, dcpSync, dcpAsync, orbax}
	b.atLeast("fastest peer's save / save", b.least("save: ", peers...)/b.median("save: Cairn"), saveLead)
	b.atLeast("fastest peer's restore / restore", b.least("restore: ", peers...)/b.median("restore: Cairn"), restoreLead)
}

// local has Cairn, the raw limits and the peers save to dir and restore from it.
func (b *bench) local(ctx context.Context, dir string, disk bool) (err error) {
	models := make([]model, b.ranks)
	for rank := range models {
		models[rank] = newLlama(int(b.size), rank, b.ranks)
	}
	peers, err := b.startPeers(ctx, models)
	if err != nil {
		return err
	}
	defer closing(&err, peers)
	r, err := newRemote(ctx, "")
	if err != nil {
		return err
	}
	defer closing(&err, r)
	spool := filepath.Join(dir, "spool")
	t, err := r.join(ctx, "run", spool, checkpoint.CompressOff, models...)
	if err != nil {
		return err
	}
	defer closing(&err, t)

	// This save is the first and the warm-up makes the second, so every measured save overwrites
	// an older one's file. Nothing has told the job how large its state is.
	first, _, err := t.cycle(ctx)
	if err != nil {
		return err
	}
	b.record("save: Cairn, first and unprepared", "s", first)
	raw := newRaw(dir, models)
	turns := append(b.rawTurns(raw, disk), b.syncTurn(t, spool, disk))
	turns = append(turns, b.peerTurns(peers, filepath.Join(dir, "peer"), disk)...)
	if disk {
		turns = append(turns, b.rawCopy(raw), b.backgroundTurn(t, "Cairn Copy", checkpoint.ModeCopy), b.backgroundTurn(t, "Cairn Borrow", checkpoint.ModeBorrow))
	}
	if err := b.interleave(ctx, 1, turns...); err != nil {
		return err
	}
	b.recordBestRaw(disk)
	return nil
}

// join starts a job that keeps one checkpoint.
func (r *remote) join(ctx context.Context, name, spool string, compression checkpoint.Compression, models ...model) (*team, error) {
	store, err := r.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return newTeam(ctx, checkpoint.Config{
		Store: store, Spool: spool, Keep: retention.Policy{Last: 1}, Transfer: checkpoint.Transfer{Compression: compression},
	}, models...)
}

// syncTurn, like every turn, ends only when its drain has.
func (b *bench) syncTurn(t *team, spool string, disk bool) turn {
	return func(ctx context.Context) error {
		save, _, err := t.cycle(ctx)
		if err != nil {
			return err
		}
		b.record("save: Cairn", "s", save)
		if disk {
			err = b.recordCached("Cairn", spool)
		}
		restore, restoreErr := t.restoreFromSpool(ctx, spool)
		b.record("restore: Cairn", "s", restore)
		return errors.Join(err, restoreErr)
	}
}

func (b *bench) backgroundTurn(t *team, name string, mode checkpoint.Mode) turn {
	return func(ctx context.Context) error {
		stall, synced, err := t.save(ctx, mode)
		if err != nil {
			return err
		}
		b.record("stall: "+name, "s", stall)
		b.record("save: "+name, "s", synced)
		_, err = t.drain(ctx)
		return err
	}
}

func (b *bench) recordCached(name, dir string) error {
	cached, err := cachedBytes(dir)
	b.record("page cache left: "+name, "MiB", cached/mib)
	return err
}
