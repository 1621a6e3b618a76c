package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
)

// A save is protected if it would survive the loss of any one node: it has committed, or each
// of its shards is in the spools of two nodes. Package protect has the ranks agree on which
// save to copy next. This file says what a rank can offer, and keeps what has been agreed on.

// Offer is a shard that a rank has in its spool. Shards whose offers are equal are of one call.
type Offer struct {
	Seq        int64 `json:"seq"`
	Pass       int64 `json:"pass"` // as in format.Stamp
	Step       int64 `json:"step"`
	Call       int64 `json:"call"` // its place in its series
	MustCommit bool  `json:"must_commit,omitempty"`
}

// Protection is what the ranks have agreed on. A zero Offer stands for none.
type Protection struct {
	Protected Offer `json:"protected,omitzero"` // the newest save of which every shard has its copies
	Next      Offer `json:"next,omitzero"`      // the save to copy now
	Newest    int64 `json:"newest,omitempty"`   // the newest save that every rank offers
	Made      int64 `json:"made,omitempty"`     // Every rank has finished its calls up to this save.
	// Trouble says why saves are not being copied, if they are not.
	Trouble string `json:"trouble,omitempty"`
}

// protecting is the part of the ledger that knows of the copies.
type protecting struct {
	protection Protection
	latest     *entry // the last commit, for as long as its shard is in the spool
}

// offer reports false if the entry has no shard, or one that the ranks may have numbered
// differently. A salvage might not take that with the other ranks' shards.
func (e *entry) offer() (Offer, bool) {
	if e == nil || e.state != held || e.file != e.ID || e.call == 0 {
		return Offer{}, false
	}
	return Offer{Seq: e.ID.Seq, Pass: e.series.Pass, Step: e.series.Step, Call: e.call, MustCommit: e.MustCommit && !e.yields}, true
}

// Offers returns what this rank's spool has, oldest first, and the last save whose call has
// finished. The latest checkpoint is among them, since peers are faster than the store.
func (l *Ledger) Offers() (offers []Offer, made int64) {
	for _, e := range slices.Concat([]*entry{l.latest}, l.open) {
		if o, ok := e.offer(); ok {
			offers = append(offers, o)
		}
	}
	made = l.lastSeq()
	if l.last != nil && l.last.state == writing {
		made = l.last.ID.Seq - 1
	}
	return offers, made
}

// Keeps reports whether this rank keeps an offered shard, and its copies of other ranks' shards
// of that save, however full the spool is.
func (l *Ledger) Keeps(o Offer) bool {
	return o == l.protection.Protected || o == l.protection.Next || o.MustCommit
}

func (l *Ledger) keptForPeers(e *entry) bool {
	o, ok := e.offer()
	return ok && l.Keeps(o)
}

// Protection returns what was last given to SetProtection.
func (l *Ledger) Protection() Protection { return l.protection }

// SetProtection takes in what the ranks have agreed on.
func (l *Ledger) SetProtection(p Protection) {
	switch was := l.protection.Trouble; {
	case was == "" && p.Trouble != "":
		l.log(slog.LevelWarn, "saves are not protected against the loss of a node until they commit", "because", p.Trouble)
	case was != "" && p.Trouble == "":
		l.log(slog.LevelInfo, "saves are being copied to peers again")
	}
	l.protection = p
	for _, e := range l.open { // The saves that must commit are copied before any later one.
		if o, ok := e.offer(); ok && (o == p.Protected || o.MustCommit && o.Seq < p.Protected.Seq) {
			e.copied = true
		}
	}
}

// Copied reports whether a peer may have a copy of an upload's file.
func (l *Ledger) Copied(u Upload) bool { return u.entry.copied }

// protected returns the newest save that would survive the loss of a node, and its step.
func (l *Ledger) protected() (id format.ID, step int64, found bool) {
	p := l.protection.Protected
	if own, ok := l.find(l.id(p.Seq)).offer(); ok && own == p {
		return l.id(p.Seq), p.Step, true
	}
	if row := l.cat.Latest(); row != nil {
		return row.ID, row.Step, true
	}
	return format.ID{}, 0, false
}

// ForProtection returns the outcome of a wait until a save, or a later one, is protected.
func (l *Ledger) ForProtection(given format.ID) (Outcome, bool) {
	outcome, over := l.ForWait(given)
	id, p := outcome.ID, l.protection
	if over && outcome.Err == nil || l.fatal != nil || errors.Is(outcome.Err, fault.ErrNotFound) || errors.Is(outcome.Err, errIDTaken) {
		return outcome, over
	}
	if safe, _, _ := l.protected(); !id.After(safe) {
		return Outcome{ID: id}, true
	}
	ours := id.Generation == l.term.Generation
	if ours && l.cfg.Peers && p.Trouble == "" && (p.Made < id.Seq || p.Newest >= id.Seq) && l.checkExpiry() == nil {
		return Outcome{ID: id}, false // It may yet be copied, whatever becomes of its upload.
	}
	if errors.Is(outcome.Err, fault.ErrAbandoned) {
		why := cmp.Or(p.Trouble, "some rank has no shard of it that is known to be of the same call")
		if !l.cfg.Peers {
			why = "Config.Peers is not set"
		}
		outcome.Err = fmt.Errorf("%w, because %s, and %w", fault.ErrUnprotected, why, outcome.Err)
	}
	return outcome, over
}
