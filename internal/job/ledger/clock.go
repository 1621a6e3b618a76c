package ledger

import "time"

const (
	// grace is how long a rank may hold up another rank's Wait with a save that it has
	// failed to make, and may yet repeat.
	grace = 4 * time.Second
	// blockedLimit is how long an error that only a person can mend may last before the
	// job is stalled, whatever its CommitTimeout.
	blockedLimit = time.Minute
	// unreadableLimit is how long a spool file that cannot be read, as on a bad sector,
	// may keep later saves from committing.
	unreadableLimit = 5 * time.Minute
)

// IdleInterval is how often a rank that waits for nothing reads the catalog.
func IdleInterval(world int) time.Duration {
	return max(time.Second, time.Duration(world)*10*time.Millisecond)
}

// ListenTime is how long a rank that is closing or restoring listens for the other ranks'
// counts, if it has a call that it did not count.
func ListenTime(world int) time.Duration { return max(grace, 2*IdleInterval(world)) }

// SetTime tells the ledger what time it is. Call it before any other method.
func (l *Ledger) SetTime(now time.Time) { l.now = now }

// reached reports whether a moment has come. The zero time never does.
func (l *Ledger) reached(moment time.Time) bool { return !moment.IsZero() && !l.now.Before(moment) }

// Deadline returns the next moment at which the passing of time alone can change the
// next upload, the head, a victim or an outcome. It is zero if there is none. Whoever
// waits for one of those need look again only then, or when the ledger is changed.
func (l *Ledger) Deadline() time.Time {
	var next time.Time
	consider := func(moments ...time.Time) {
		for _, moment := range moments {
			if moment.After(l.now) && (next.IsZero() || moment.Before(next)) {
				next = moment
			}
		}
	}
	consider(l.rushedUntil, l.aloneAt, l.expiresAt, l.lateAt(), l.blockedAt())
	for _, e := range l.open {
		consider(e.lossIsFinalAt(), l.unsharedAt(e))
	}
	return next
}
