package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/open"
)

// scratch is a store under a new name, so that nothing else below its parent is
// read, fenced or deleted.
type scratch struct {
	parent   tier.Store
	name     string
	location string // may hold a SAS: never print it
}

func newScratch(ctx context.Context, parent string) (*scratch, error) {
	store, err := open.URL(ctx, parent)
	if err != nil {
		return nil, err
	}
	s := &scratch{parent: store, name: "quickstart-" + strings.ToLower(rand.Text()[:12])}
	s.location = filepath.Join(parent, s.name)
	if strings.Contains(parent, "://") {
		base, sas, hasSAS := strings.Cut(strings.Trim(parent, " \t\r\n\"'"), "?")
		s.location = strings.TrimRight(base, "/") + "/" + s.name
		if hasSAS {
			s.location += "?" + sas
		}
	}
	// A store that cannot be reached is better reported once than by every rank.
	for _, err := range store.List(ctx, s.name) {
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *scratch) String() string { return s.parent.String() + "/" + s.name }

func (s *scratch) remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// The catalog goes first, by name: a listing need not show it.
	err := s.parent.Remove(ctx, s.name+"/catalog")
	if err == nil {
		err = removeTree(ctx, s.parent, s.name)
	}
	if err != nil {
		return fmt.Errorf("deleting %s: %w", s, err)
	}
	return nil
}

func removeTree(ctx context.Context, store tier.Store, dir string) error {
	var objects []string
	for info, err := range store.List(ctx, dir) {
		if err != nil {
			return err
		}
		if name := dir + "/" + info.Name; !info.Dir {
			objects = append(objects, name)
		} else if err := removeTree(ctx, store, name); err != nil {
			return err
		}
	}
	if err := store.Remove(ctx, objects...); err != nil {
		return err
	}
	return store.Remove(ctx, dir)
}
