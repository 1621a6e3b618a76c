package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard/safetensors"
)

// gatherSideFiles returns a checkpoint's own side files, and over them those of each location.
func (a *app) gatherSideFiles(ctx context.Context, s *checkpoint.Snapshot, locations []string) (safetensors.SideFiles, error) {
	side, err := safetensors.LoadSideFiles(ctx, s)
	if err != nil {
		return nil, err
	}
	for _, location := range locations {
		more, err := a.sideFilesAt(ctx, location)
		if err != nil {
			return nil, fmt.Errorf("--side-files: %w", err)
		}
		if len(more) == 0 {
			return nil, fmt.Errorf("--side-files: %s has none; give a model's directory, or a store that one was imported to", location)
		}
		maps.Copy(side, more)
	}
	return side, nil
}

// sideFilesAt reads those of the newest checkpoint that has any, or those of a model's directory.
func (a *app) sideFilesAt(ctx context.Context, location string) (safetensors.SideFiles, error) {
	r, err := a.openRun(ctx, location, checkpoint.RunOptions{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	checkpoints, err := r.List(ctx)
	if err != nil {
		return nil, err
	}
	if dir := r.store.String(); len(checkpoints) == 0 && isDirectory(dir) {
		side, leftOut, err := safetensors.ReadSideFiles(dir)
		a.sayNotSideFiles(leftOut)
		return side, err
	}
	for _, c := range slices.Backward(checkpoints) {
		if c.Status != checkpoint.StatusOK {
			continue
		}
		s, err := r.Open(ctx, checkpoint.WithID(c.ID))
		if err != nil {
			return nil, err
		}
		side, err := safetensors.LoadSideFiles(ctx, s)
		a.closeSnapshot(s)
		if err != nil || len(side) > 0 {
			return side, err
		}
	}
	return nil, nil
}
