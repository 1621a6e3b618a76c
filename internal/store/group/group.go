// Package group lets the ranks of one generation talk to each other through the store.
//
// A message is a small create-only object with a checksum. The first to be posted under a
// name stands, so a post can safely be repeated. Messages are deleted when their generation
// is over, or by [Group.Forget] once every rank has gone past them. [Post], [Read] and [Await]
// handle single messages, and two patterns are built on them.
//
// In a round, every rank sends a vote to rank 0, which sends an outcome back to all of
// them. [Agree] runs a whole round, and [Gather] and [Broadcast] are its halves. They use
// these names:
//
//	<round>/<rank>   a rank's vote
//	<round>.outcome  what rank 0 made of the votes
//
// A [Board] is a directory of notes, which any rank may post and nobody answers.
//
// A [Beat] and the [Bulletin] are signs of life. Unlike messages, each replaces the one before.
package group

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// Group is one rank's view of a generation.
type Group struct {
	Store       tier.Store
	Term        catalog.Term
	Rank, World int
	// Patience is how long a request may be blocked, by a lapsed credential say,
	// before a round fails. The default is [wait.Briefly].
	Patience time.Duration
	// Timeout, if it is set, is the shortest limit on a wait for other ranks. Polls come often
	// enough for a vote and its outcome to arrive well within it.
	Timeout time.Duration
}

// LastLaunch returns the group of the catalog's launch, as seen by a process that is not one of its ranks.
func LastLaunch(store tier.Store, cat *catalog.Catalog) Group {
	return Group{Store: store, Term: cat.Term(), World: cat.Launch.World}
}

func (g Group) patience() time.Duration { return cmp.Or(g.Patience, wait.Briefly) }

// polls returns the backoff for an object that the given number of ranks all poll.
func (g Group) polls(ranks int) wait.Backoff {
	backoff := wait.PollBackoff(ranks)
	if g.Timeout > 0 {
		backoff.Max = max(backoff.Min, min(backoff.Max, g.Timeout/8))
	}
	return backoff
}

// Dir returns the directory of a generation's messages.
func Dir(t catalog.Term) string {
	return format.GroupDir(t.Run) + "/" + strconv.FormatInt(t.Generation, 10)
}

// DraftDir returns where the launch describes the save from which it resumes.
func (g Group) DraftDir() format.DraftDir { return format.DraftDir(g.path("draft")) }

// path returns a message's name in the store. It has the launch's token in it, because a
// store that is reset from a copy gives a generation out again, perhaps while the job that
// first had that generation is still running.
func (g Group) path(name string) string {
	if !g.Term.Signed() {
		return Dir(g.Term) + "/" + name
	}
	return fmt.Sprintf("%s/%x/%s", Dir(g.Term), g.Term.Token[:], name)
}
