package ledger

import (
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/run/order"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// sending is the part of the ledger that knows of the upload in progress.
type sending struct {
	upload         *entry // nil between uploads
	uploadBegan    time.Time
	secondsPerByte float64 // as measured by the last upload that succeeded
}

// Upload is a spool file that is to be stored as this rank's shard of a save.
type Upload struct {
	ID, File format.ID
	entry    *entry
}

// NextUpload returns what this rank should be uploading, if anything. An upload in
// progress is no longer wanted once this returns another.
func (l *Ledger) NextUpload() (Upload, bool) {
	unstored := func(e *entry) bool { return e != nil && e.state == held && !e.stored }
	e := l.inFlight()
	if !unstored(e) && l.reached(l.aloneAt) { // A stop has failed, so upload what a salvage will want.
		e = first(l.entries(order.Salvage(saves(l.held()))), unstored)
	}
	if !unstored(e) || l.fatal != nil {
		return Upload{}, false
	}
	return Upload{ID: e.ID, File: e.file, entry: e}, true
}

// BeginUpload records that the next upload is starting, and returns it.
func (l *Ledger) BeginUpload() (Upload, bool) {
	u, ok := l.NextUpload()
	if ok {
		u.entry.sent = true
		l.upload, l.uploadBegan = u.entry, l.now
	}
	return u, ok
}

// UploadIsUnreadable reports whether the last try at the next upload failed to read its file.
func (l *Ledger) UploadIsUnreadable() bool {
	u, ok := l.NextUpload()
	return ok && !u.entry.unreadableSince.IsZero()
}

// UploadResult is how an upload ended.
type UploadResult struct {
	Bytes      int64 // how many it had to send
	Err        error
	Unreadable bool // Err came from reading the spool.
	Cancelled  bool // Err came because the upload was no longer wanted.
}

// EndUpload records how an upload ended. It reports whether the upload failed and will be
// tried again, so that the caller should pause first.
func (l *Ledger) EndUpload(u Upload, r UploadResult) (retry bool) {
	e := u.entry
	l.upload = nil
	if r.Cancelled || e.ID != u.ID {
		return false
	}
	l.SetError(uploading, r.Err)
	if !r.Unreadable {
		e.unreadableSince = time.Time{}
	} else if e.unreadableSince.IsZero() {
		e.unreadableSince = l.now
	}
	superseded := !e.MustCommit && l.lastForStore != nil && l.lastForStore.state == held && l.lastForStore.ID.After(e.ID)
	switch {
	case r.Err == nil:
		e.stored, e.since = true, l.now
		if r.Bytes > 0 {
			l.secondsPerByte = l.now.Sub(l.uploadBegan).Seconds() / float64(r.Bytes)
		}
	case fault.Classify(r.Err) == fault.BadSave:
		l.lose(e, r.Err)
	// The file may be sound, but it must not keep a newer save from committing for ever.
	case superseded && r.Unreadable && l.reached(e.unreadableSince.Add(unreadableLimit)):
		l.lose(e, r.Err)
	default:
		return true
	}
	return false
}

// Base returns the catalog from whose latest checkpoint a save may borrow chunks. It is
// nil while an earlier save may yet commit, because that commit could prune the checkpoint.
func (l *Ledger) Base(id format.ID) *catalog.Catalog {
	if l.cat.Salvaging() || slices.ContainsFunc(l.open, func(e *entry) bool { return id.After(e.ID) && !e.LocalOnly && e.state != lost }) {
		return nil
	}
	return l.cat
}
