// Package contract checks that a store keeps the contract of [tier.Store]. Package tiertest runs
// the checks as tests, and `cairn doctor --full` runs them on a user's own store.
package contract

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/cairnckpt/cairn/tier"
)

// T is the part of testing.T that the checks report to. Fatalf and Skip do not return.
type T interface {
	Context() context.Context
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skip(args ...any)
}

// Check is one part of the contract.
type Check struct {
	Name string
	run  func(suite)
}

// Checks returns them all.
func Checks() []Check {
	return []Check{
		{"CreateAndRead", suite.createAndRead},
		{"CreateNeverReplaces", suite.createNeverReplaces},
		{"CreateRace", suite.createRace},
		{"CreateIsAtomic", suite.createIsAtomic},
		{"CreateWithFailingParts", suite.createWithFailingParts},
		{"CreateCancelled", suite.createCancelled},
		{"Ranges", suite.ranges},
		{"Missing", suite.missing},
		{"List", suite.listing},
		{"ListIsNoAccess", suite.listIsNoAccess},
		{"Remove", suite.removal},
		{"RemoveCarriesOn", suite.removeCarriesOn},
		{"Swap", suite.swapping},
		{"SwapRace", suite.swapRace},
		{"VersionsAreNeverReused", suite.versionsAreNeverReused},
		{"RemoveRecord", suite.removeRecord},
		{"OddNames", suite.oddNames},
		{"BadNames", suite.badNames},
		{"Cancelled", suite.cancelled},
		{"Close", suite.closing},
		{"Classer", suite.classer},
		{"Clock", suite.clock},
		{"Composer", suite.composer},
	}
}

// Run makes the check. Each call of newStore must return a new, empty store.
func (c Check) Run(t T, newStore func() tier.Store) { c.run(suite{t, newStore(), newStore}) }

// suite is one check and its store.
type suite struct {
	T
	store    tier.Store
	newStore func() tier.Store
}

// random returns n bytes that depend only on seed.
func random(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return data
}

// wantErr stops the test unless err matches want, which may be nil.
func (s suite) wantErr(what string, err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("%s: error is %v, want %v", what, err, want)
	}
}

func (s suite) create(name string, data []byte) {
	s.Helper()
	s.wantErr("Create "+name, s.store.Create(s.Context(), name, tier.Bytes(data)), nil)
}

func (s suite) remove(names ...string) {
	s.Helper()
	s.wantErr("Remove", s.store.Remove(s.Context(), names...), nil)
}

func (s suite) read(name string, off, n int64) ([]byte, error) {
	r, err := s.store.Read(s.Context(), name, off, n)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}

func (s suite) wantObject(name string, want []byte) {
	s.Helper()
	got, err := s.read(name, 0, -1)
	s.wantErr("Read "+name, err, nil)
	if !bytes.Equal(got, want) {
		s.Fatalf("%s holds %d bytes that differ from the %d stored", name, len(got), len(want))
	}
}

func (s suite) wantNoObject(name string) {
	s.Helper()
	_, err := s.read(name, 0, -1)
	s.wantErr("Read "+name, err, tier.ErrNotFound)
}

// list returns the entries of dir by name, with a slash after a directory's.
func (s suite) list(dir string) map[string]tier.Info {
	s.Helper()
	entries := map[string]tier.Info{}
	for info, err := range s.store.List(s.Context(), dir) {
		s.wantErr("List "+dir, err, nil)
		key := info.Name
		if info.Dir {
			key += "/"
		}
		if _, twice := entries[key]; twice {
			s.Fatalf("List %q yields %s twice", dir, key)
		}
		entries[key] = info
	}
	return entries
}

func (s suite) wantList(dir string, want ...string) {
	s.Helper()
	var got []string
	for name := range s.list(dir) {
		got = append(got, name)
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		s.Fatalf("List %q yields %q, want %q", dir, got, want)
	}
}
