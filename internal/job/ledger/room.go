package ledger

import (
	"errors"
	"slices"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
)

var errDropped = errors.New("it was dropped from a full spool")

// Files returns the ids of the spool files that may yet be uploaded.
func (l *Ledger) Files() []format.ID {
	var files []format.ID
	for _, e := range l.open {
		if e.state != lost {
			files = append(files, e.file)
		}
	}
	return files
}

// BetweenSaves reports whether the job may yet save, and has no save that is being written or is on
// its way to the store.
func (l *Ledger) BetweenSaves() bool {
	return l.fatal == nil && !slices.ContainsFunc(l.open, func(e *entry) bool {
		return e.series != nil && e.state == writing || e.forStore() && e.state != lost
	})
}

// Victim chooses the file that gives way in a full spool. HasLatest says that the spool
// also has the shard of the latest checkpoint, and the zero id chooses that one. It
// reports false if every file must stay.
func (l *Ledger) Victim(hasLatest bool) (file format.ID, found bool) {
	if file, found := l.victim(hasLatest, false); found {
		return file, true
	}
	return l.victim(hasLatest, true)
}

// victim counts the saves that yield among those that may go, if it is the last resort.
func (l *Ledger) victim(hasLatest, lastResort bool) (file format.ID, found bool) {
	held, inFlight := l.held(), l.inFlight()
	backlog := order.Backlog{Saves: saves(held), HasLatest: hasLatest, Skips: l.skips}
	for i, e := range held {
		// One file may be the shard of two saves, and then stays if either needs it to.
		backlog.Saves[i].MustCommit = slices.ContainsFunc(held, func(user *entry) bool {
			stays := user.MustCommit && (!lastResort || !user.yields) || user.ID == l.target() || l.keptForPeers(user) || user != e && (user == inFlight || user == held[len(held)-1])
			return user.file == e.file && stays
		})
	}
	if inFlight != nil {
		backlog.InFlight = inFlight.ID
	}
	if l.lastForStore != nil {
		backlog.LastForStore = l.lastForStore.ID
	}
	id, found := backlog.Victim()
	e := l.find(id)
	switch {
	case e == nil:
		return format.ID{}, found
	case id == backlog.LastForStore && l.keptForPeers(held[len(held)-1]):
		// The newest save would normally give way to this one, for which Close will wait.
		return format.ID{}, false
	}
	return e.file, true
}

// Drop records that a spool file is about to be overwritten, which loses its saves.
func (l *Ledger) Drop(file format.ID) {
	if l.latest != nil && l.latest.file == file {
		l.DropLatest()
	}
	for _, e := range l.held() {
		if e.file == file {
			l.lose(e, errDropped)
		}
	}
}

// DropLatest records that the shard of the latest checkpoint has been deleted from the spool.
func (l *Ledger) DropLatest() { l.latest = nil }
