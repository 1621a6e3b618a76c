package catalog

// This file is the storage protocol. It has every change that can be made to a catalog,
// and a test makes sure that no other file but the decoder writes to one.
//
// The changes keep these invariants:
//
//  1. Only the current term can commit or abandon a save.
//  2. The floor only rises, a settled save stays settled, and a commit settles its save. So
//     no save commits twice, and none commits after it has been abandoned.
//  3. Every row is settled. A stored object is therefore garbage exactly when its save is
//     settled and no row needs it.
//  4. A save commits only if what it borrows is still listed and is not known to be
//     damaged. So an object that is garbage once is garbage for ever, and may be deleted
//     on the word of an old copy of the catalog.
//  5. Every change is idempotent. The reply to a swap can be lost, and [Update] then
//     makes the change again, to a catalog that may have it already.
//
// No change does I/O or reads the clock. One that returns an error may have been made in
// part, and Update then throws the catalog away. A change replaces a row's slices and maps,
// and never writes into them, since several versions of the catalog may share them.

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// Launching
//
// A generation goes through three phases: Begin makes it Forming, Start makes it Running,
// and Close makes it Closed. A job salvages what the last job left between the first two.
// With Resume it runs at once, and Start comes when its salvage has ended in the background.
// A tool goes through the same phases, and makes several of the changes in one swap.

// Begin gives the next generation to a launch, which fences every earlier term. It leaves
// the floor where it is, so the last job's saves can still be salvaged.
func (c *Catalog) Begin(launch Launch) {
	if c.Launch.Token == launch.Token {
		return
	}
	if c.Run == uuid.Nil {
		c.Run = uuid.New()
	}
	if current, hasRun := c.current(); hasRun {
		c.Ancestors = append(c.Ancestors, current)
	}
	// A salvage finds a launch's spool files by its token, so that outlives its pending saves.
	for len(c.Ancestors) > mostAncestors && c.Ancestors[0].Generation < c.SalvageFloor().Generation {
		c.Ancestors = c.Ancestors[1:]
	}
	c.Generation++
	c.Launch = launch
	c.Phase = Forming
	c.Commits = nil
	c.Refusal = Refusal{}
}

// SetName names the run, unless the name is empty.
func (c *Catalog) SetName(name string) error {
	if err := c.CheckName(name); err != nil || name == "" {
		return err
	}
	c.Name = name
	return nil
}

// Resume ends the forming of a generation, and leaves its salvage to the background. Of the
// earlier generations' saves, it abandons all but the given ones, which are oldest first.
func (c *Catalog) Resume(t Term, leftovers []format.ID) error {
	if err := c.Check(t); err != nil || c.Phase != Forming {
		return err
	}
	c.Phase = Running
	return c.SkipSaves(t, Skip{Through: format.ID{Generation: t.Generation}, Spared: leftovers, Routine: true})
}

// Start ends a generation's salvage, and its forming if Resume has not. It abandons every
// save of an earlier generation that has not been salvaged.
func (c *Catalog) Start(t Term) error {
	if err := c.Check(t); err != nil {
		return err
	}
	if c.Phase == Forming || c.Salvaging() {
		c.Phase = Running
		c.Skip = Skip{}
		c.Owed = Owed{}
	}
	return c.Abandon(t, format.ID{Generation: t.Generation})
}

// Close records that the term will commit nothing more, and has left nothing to salvage.
func (c *Catalog) Close(t Term) error {
	if err := c.Check(t); err != nil {
		return err
	}
	c.Phase = Closed
	return nil
}

// Takeover says when a tool may take a run from a job that has not closed. The zero value
// is never.
type Takeover struct {
	// Dead is a term whose job is believed to be dead. If that is wrong, the job is fenced,
	// and still loses no save.
	Dead Term
	// Force takes the run from any job, and abandons whatever jobs have left.
	Force bool
}

func (c *Catalog) checkTakeover(how Takeover) error {
	if c.Busy() && !how.Force && how.Dead != c.Term() {
		return fmt.Errorf("%w: generation %d began at %s and has not closed. Stop it, or force this (--force), which stops it and gives up its uncommitted saves",
			fault.ErrBusy, c.Generation, c.Launch.Started.Format(time.RFC3339))
	}
	return nil
}

// BeginTool begins and starts a generation in which a tool commits one save. Unless it is
// forced, what a dead job has left stays pending, for a later salvage: it is owed.
//
// If the last launch was of the same tool with the same id, and its save is still pending,
// the tool takes over that term, and so finds the shards that it has uploaded already.
func (c *Catalog) BeginTool(launch Launch, how Takeover) error {
	if err := c.checkTakeover(how); err != nil {
		return err
	}
	switch {
	case how.Force:
		c.Owed = Owed{}
	case c.Busy() && c.Owed == Owed{}: // While saves are owed, no job has got as far as running.
		c.Owed = Owed{After: c.Floor, Before: c.Generation + 1}
	}
	interrupted := c.Launch.Tool && launch.ID != "" && c.Launch.ID == launch.ID && c.Floor.Seq == 0
	if !interrupted {
		c.Begin(launch)
	}
	if c.Owed == (Owed{}) {
		return c.Start(c.Term())
	}
	if c.Phase == Forming {
		c.Phase = Running
	}
	return c.Abandon(c.Term(), format.ID{Generation: c.Generation})
}

// Reset goes through a whole generation in which nothing is saved. It fences every job,
// and abandons every save that has not committed.
func (c *Catalog) Reset(launch Launch) error {
	c.Begin(launch)
	if err := c.Start(c.Term()); err != nil {
		return err
	}
	return c.Close(c.Term())
}

// Check gives [fault.ErrFenced] unless t is the current term. This is the fence.
func (c *Catalog) Check(t Term) error {
	switch {
	case c.Run != t.Run:
		return fmt.Errorf("%w: the store now holds another run; stop this job", fault.ErrFenced)
	case c.Generation != t.Generation:
		return fmt.Errorf("%w: it is generation %d, and a later launch, or a command such as a rollback or an import, began generation %d at %s; stop this job",
			fault.ErrFenced, t.Generation, c.Generation, c.Launch.Started.Format(time.RFC3339))
	case c.Launch.Token != t.Token:
		return fmt.Errorf("%w: the store has been reset from a copy, and another launch began at %s; stop this job",
			fault.ErrFenced, c.Launch.Started.Format(time.RFC3339))
	}
	return nil
}

// CheckReached gives [fault.ErrLostCatalog] if the catalog is below a floor that the run
// is known to have reached. Somebody has then put an older catalog back. To raise its floor
// would make garbage of the checkpoints that it does not list.
func (c *Catalog) CheckReached(run uuid.UUID, floor format.ID) error {
	if c.Run == run && !c.Settled(floor) {
		return lost(fmt.Sprintf("it ends at save %s, and had reached %s", c.Floor, floor))
	}
	return nil
}

// Committing

// Commit lists a save whose shards and manifest are stored, and raises the floor to it.
// That abandons every older save that was still pending. Bases are the checkpoints whose
// indexes the shards consulted in order to borrow.
//
// A save that is owed is listed where it would have been had it committed in time.
func (c *Catalog) Commit(t Term, row Row, bases []format.ID) error {
	if done, err := c.CheckCommit(t, row.ID); done || err != nil {
		return err
	}
	if err := c.checkBorrows(&row, bases); err != nil {
		return err
	}
	if c.Owed.has(row.ID) {
		c.Owed.After = row.ID
		c.Rows = slices.Insert(c.Rows, c.firstSince(row.ID), row)
		return nil
	}
	c.Floor = row.ID
	c.insert(row)
	if row.ID.Generation == c.Generation {
		c.noteCommit(row.ID.Seq)
	}
	return nil
}

// CheckCommit reports whether a save has committed already. If it has not, the error says
// why the term may not commit it, if there is a reason.
func (c *Catalog) CheckCommit(t Term, id format.ID) (done bool, err error) {
	// A commit whose reply was lost stands, even if its term has been fenced since.
	if c.DescendsFrom(t) && c.Committed(id) {
		return true, nil
	}
	if err := c.Check(t); err != nil {
		return false, err
	}
	if !c.Pending(id) {
		return false, fmt.Errorf("%w: %s is already settled", fault.ErrAbandoned, id)
	}
	return false, nil
}

// checkBorrows makes sure that nothing the row borrows is garbage or damaged.
func (c *Catalog) checkBorrows(row *Row, bases []format.ID) error {
	for _, id := range bases {
		if base := c.Row(id); base == nil || !base.Restorable() {
			return fmt.Errorf("%w: it borrows from %s, which is no longer a good checkpoint", fault.ErrAbandoned, id)
		}
	}
	for _, b := range row.Borrows {
		if slices.Contains(c.Tainted, b.Save) {
			return fmt.Errorf("%w: it borrows from %s, in which damage was found", fault.ErrAbandoned, b.Save)
		}
	}
	return nil
}

// noteCommit adds a save of this generation to the ranges in Commits.
func (c *Catalog) noteCommit(seq int64) {
	const mostRanges = 64
	if last := len(c.Commits) - 1; last >= 0 && c.Commits[last][1] == seq-1 {
		c.Commits[last][1] = seq
		return
	}
	c.Commits = appendKeepingLast(c.Commits, mostRanges, [2]int64{seq, seq})
}

// insert lists a row as the newest. Only a copy goes further back: before the checkpoints
// that committed after its original, and before their copies.
func (c *Catalog) insert(row Row) {
	c.Rows = slices.Insert(c.Rows, c.firstOf(successorsOf(row.Origin)), row)
}

// moveBefore moves a row back in the list, if any of its successors is listed before it.
func (c *Catalog) moveBefore(id format.ID, later successors) {
	from, to := c.index(id), c.firstOf(later)
	if to < from {
		row := c.Rows[from]
		c.Rows = slices.Insert(slices.Delete(c.Rows, from, from+1), to, row)
	}
}

// Inherit gives a copy that has just committed the metrics, the marks and the place in
// the order that its original has in the catalog from which it was copied.
func (c *Catalog) Inherit(id format.ID, from Source, original *Row, now time.Time) {
	row := c.Row(id)
	if row == nil {
		return
	}
	row.From = from.Store
	row.Metrics = original.Metrics
	row.Pins = slices.DeleteFunc(original.Pins.Live(now), func(m Mark) bool { return IsReaderPin(m.Name) })
	c.inheritTags(id, from, original, now)
	c.moveBefore(id, from.successorsOfRow(original))
	c.Undone = without(c.Undone, from.Origin(original)) // Somebody wants it back.
}

func (c *Catalog) inheritTags(id format.ID, from Source, original *Row, now time.Time) {
	for _, tag := range original.Tags.Live(now) {
		// The original could hold these marks, so their errors are of no interest.
		holder := c.tagged(tag.Name)
		if holder == nil || holder.Origin != "" && from.related(holder.Origin) {
			_ = c.Tag(id, tag, now)
		} else {
			// The tag protects a checkpoint of an unrelated run, and stays there. The
			// copy is protected by a pin of the same name.
			_ = c.Pin(id, tag, now)
		}
	}
}

// Mirror gives earlier copies the pins, tags and metrics that their originals have now, and
// rejects those whose originals have been rolled back. Like a rollback, rejecting must fence any
// job, so it alone uses launch and how, to go through a generation.
//
// It takes no mark off a copy, except to move a tag. A backup is where the marks survive if the
// original's catalog is lost.
func (c *Catalog) Mirror(from Source, launch Launch, how Takeover, now time.Time) error {
	originals := from.byOrigin()
	for i := range c.Rows {
		id, original := c.Rows[i].ID, originals[c.Rows[i].Origin]
		if original == nil {
			continue
		}
		_ = c.SetMetrics(id, ConvertMetrics[float64](original.Metrics)) // A copy that has too many keeps its own.
		for _, pin := range original.Pins.portable(now) {
			_ = c.Pin(id, pin, now) // The same goes for pins.
		}
		c.inheritTags(id, from, original, now)
	}
	rejected := c.RolledBackCopies(from)
	if len(rejected) == 0 {
		return nil
	}
	for _, id := range rejected {
		c.Row(id).Rejected = true
	}
	if err := c.BeginTool(launch, how); err != nil {
		return err
	}
	return c.Close(c.Term())
}

// Abandoning

// Abandon raises the floor to id, if it is lower. No save up to id can commit after that.
func (c *Catalog) Abandon(t Term, id format.ID) error {
	if err := c.Check(t); err != nil {
		return err
	}
	if !c.Settled(id) {
		c.Floor = id
	}
	return nil
}

// SkipSaves abandons the saves up to s.Through, apart from those that s spares. The floor
// stops just below the first that is spared, and c.Skip records the rest.
//
// The new skip is merged with the last one, so that no save which either has abandoned
// becomes pending again.
func (c *Catalog) SkipSaves(t Term, s Skip) error {
	if err := c.Check(t); err != nil || c.Settled(s.Through) {
		return err
	}
	s.Spared = slices.Clone(s.Spared)
	for _, id := range c.Skip.Spared {
		if id.After(s.Through) {
			s.Spared = append(s.Spared, id)
		}
	}
	s.Spared = slices.DeleteFunc(s.Spared, func(id format.ID) bool { return !c.Pending(id) })
	if c.Skip.Through.After(s.Through) {
		s.Through = c.Skip.Through
	}
	c.Skip = s
	if len(s.Spared) > 0 {
		return c.Abandon(t, format.ID{Generation: s.Spared[0].Generation, Seq: s.Spared[0].Seq - 1})
	}
	return c.Abandon(t, s.Through)
}

// Refuse is SkipSaves for a save whose shards do not fit together. That is a mistake in
// the calling program, so the reason, s.Why, is kept in c.Refusal for every rank to report.
func (c *Catalog) Refuse(t Term, s Skip) error {
	if c.Check(t) == nil && c.Pending(s.Through) {
		c.Refusal = Refusal{ID: s.Through, Reason: s.Why.Text}
	}
	return c.SkipSaves(t, s)
}

// Discard abandons every save that has not committed, at an operator's request. It needs no
// takeover for a job that is forming, since a launch whose salvage failed is left in that phase,
// and one of the first release cannot be seen to be dead.
func (c *Catalog) Discard(launch Launch, how Takeover) error {
	if err := c.checkTakeover(how); err != nil && c.Phase == Running {
		return err
	}
	return c.Reset(launch)
}

// Rollback makes a checkpoint the latest. It rejects the later rows, fences the live job,
// and raises the floor so that no salvage brings back what that job saved.
func (c *Catalog) Rollback(launch Launch, id format.ID) error {
	if c.Launch.Token == launch.Token {
		return nil
	}
	row, err := c.requireRow(id)
	if err != nil {
		return err
	}
	if err := row.CheckRestorable(); err != nil {
		return err
	}
	const mostSpans = 32
	for _, span := range c.spansAfter(row) {
		c.Undone = appendKeepingLast(c.Undone, mostSpans, span)
	}
	for i := c.index(id) + 1; i < len(c.Rows); i++ {
		c.Rows[i].Rejected = true
	}
	return c.Reset(launch)
}

// RollbackJob is Rollback by the term's own job, which goes on as the launch next. That takes
// one swap, so a job that has been replaced cannot take the run back between the two.
func (c *Catalog) RollbackJob(t Term, id format.ID, rollback, next Launch) error {
	if c.Launch.Token == next.Token {
		return nil
	}
	if err := c.Check(t); err != nil {
		return err
	}
	if err := c.Rollback(rollback, id); err != nil {
		return err
	}
	c.Begin(next)
	return nil
}

// Damage
//
// The changes in this section and the next two need no term. Anybody who may write to the
// store can make them, beside a live job.

// MarkDamaged takes a checkpoint out of use. FoundIn is the save in whose objects the
// problem was found: the checkpoint's own, or one that it borrows from. No later save may
// borrow from that one.
//
// It does nothing if the row has been removed meanwhile, because that is then why its
// objects are missing.
func (c *Catalog) MarkDamaged(id, foundIn format.ID, problem string) {
	row := c.Row(id)
	if row == nil {
		return
	}
	if row.Damage == "" {
		row.Damage = problem
	}
	if !slices.Contains(c.Tainted, foundIn) {
		c.Tainted = append(c.Tainted, foundIn)
	}
}

// ClearDamage forgets what was found wrong with a checkpoint that has been verified again.
// An unread row stays damaged until [Catalog.Identify] has filled it in, and a tainted save
// stays tainted.
func (c *Catalog) ClearDamage(id format.ID) {
	if row := c.Row(id); row != nil && !row.Unread() {
		row.Damage = ""
	}
}

// Marks, metrics and accesses

// Pin adds a pin to a checkpoint, or extends the one of that name. It never shortens one.
func (c *Catalog) Pin(id format.ID, pin Mark, now time.Time) error {
	row, err := c.requireRow(id)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(row.Pins, func(had Mark) bool { return had.Name == pin.Name && had.outlasts(pin) }) {
		return nil
	}
	return row.Pins.set(pin, now)
}

// PinUnloaded keeps a checkpoint for the sake of values that a restore has left out.
func (c *Catalog) PinUnloaded(id format.ID, until, now time.Time) {
	_ = c.Pin(id, Mark{Name: UnloadedPin, Expires: until}, now) // It fails only if the row is gone, or has many pins already.
}

// mostReaderPins keeps many readers of one checkpoint from competing to swap the catalog.
const mostReaderPins = 8

// PinForReader records an access to a checkpoint, and adds or renews the reader's pin. It
// adds none if enough other readers have one, and it leaves a checkpoint alone that is no
// longer listed or is archived. The reader learns of those from the resulting catalog.
func (c *Catalog) PinForReader(id format.ID, pin Mark, now time.Time) error {
	row := c.Row(id)
	if row == nil || row.Archived() {
		return nil
	}
	c.NoteAccess(id, now)
	others := 0
	for _, other := range row.Pins.Live(now).Without(pin.Name) {
		if IsReaderPin(other.Name) {
			others++
		}
	}
	if others >= mostReaderPins {
		return nil
	}
	return row.Pins.set(pin, now)
}

// Unpin takes a pin off a checkpoint, if it is there.
func (c *Catalog) Unpin(id format.ID, name string) {
	if row := c.Row(id); row != nil {
		row.Pins = row.Pins.Without(name)
	}
}

// Tag puts a tag on a checkpoint, and takes it off any other.
func (c *Catalog) Tag(id format.ID, tag Mark, now time.Time) error {
	row, err := c.requireRow(id)
	if err != nil {
		return err
	}
	for i := range c.Rows {
		c.Rows[i].Tags = c.Rows[i].Tags.Without(tag.Name)
	}
	return row.Tags.set(tag, now)
}

// Untag takes a tag off a checkpoint, if it is there.
func (c *Catalog) Untag(id format.ID, name string) {
	if row := c.Row(id); row != nil {
		row.Tags = row.Tags.Without(name)
	}
}

// set adds a mark or replaces the one of that name, and forgets those that have expired.
func (ms *Marks) set(m Mark, now time.Time) error {
	others := ms.Live(now).Without(m.Name)
	if len(others) >= limit.Marks {
		return fmt.Errorf("a checkpoint is limited to %d pins and %d tags", limit.Marks, limit.Marks)
	}
	if err := CheckLabel(m.Name); err != nil {
		return err
	}
	others = append(others, m)
	*ms = others
	return nil
}

// SetMetrics adds metrics to a checkpoint, and replaces those of the same names.
func (c *Catalog) SetMetrics(id format.ID, metrics map[string]float64) error {
	row, err := c.requireRow(id)
	if err != nil {
		return err
	}
	all := map[string]Metric{}
	maps.Copy(all, row.Metrics)
	maps.Copy(all, ConvertMetrics[Metric](metrics))
	if len(all) > limit.Metrics {
		return errors.New("the checkpoint would have too many metrics")
	}
	row.Metrics = all
	return nil
}

// AccessInterval is how precisely a row records its last access. Loads that come more
// often than this cause no swap.
const AccessInterval = time.Hour

// NoteAccess records that a checkpoint has been loaded.
func (c *Catalog) NoteAccess(id format.ID, now time.Time) {
	if row := c.Row(id); row != nil && now.Sub(row.Accessed) >= AccessInterval {
		row.Accessed = now.UTC()
	}
}

// Retention and tiers
//
// The catalog changes first, and the objects follow. A row is unlisted before its objects
// are deleted, and names the archive before they go there. So a checkpoint that the catalog
// shows as restorable is restorable, wherever the work on the objects is interrupted.

// OfferPolicy takes in the policy of a launch that has committed nothing yet, and so may
// be a mistake. If the run's checkpoints were kept under another policy, the run has none
// until a commit sets one, and nothing is pruned meanwhile.
func (c *Catalog) OfferPolicy(policy retention.Policy) {
	if len(c.Rows) == 0 {
		c.Policy = policy
	} else if !reflect.DeepEqual(c.Policy, policy) {
		c.Policy = retention.Policy{}
	}
}

// SetPolicy replaces the whole stored policy, including any rules that this version does
// not know. A mix of two policies would be one that nobody asked for.
func (c *Catalog) SetPolicy(policy retention.Policy) {
	c.Policy = policy
	c.unknownPolicy = nil
	c.policyErr = nil
}

// Remove unlists one checkpoint at an operator's request. It gives [fault.ErrProtected]
// for one that is pinned or tagged, and for the latest. The newest good checkpoint counts
// as the latest even while it is archived, and so does a run's only checkpoint.
func (c *Catalog) Remove(save format.Location, now time.Time) error {
	row := c.Row(save.ID)
	if row == nil || c.Run != save.Run {
		return nil
	}
	if marks := row.askedMarks(now); len(marks) > 0 {
		return fmt.Errorf("%w: %s (step %d) is pinned or tagged as %q; unpin or untag it first", fault.ErrProtected, row.ID, row.Step, marks)
	}
	if row == c.Latest() || row == c.Newest((*Row).Good) || len(c.Rows) == 1 {
		return fmt.Errorf("%w: %s (step %d) is the latest; to go back from it, use `cairn rollback`", fault.ErrProtected, row.ID, row.Step)
	}
	c.unlist(map[format.ID]bool{row.ID: true})
	return nil
}

// Empty unlists every checkpoint and abandons every save, which makes garbage of all the run's
// objects. Unless evenMarked is set, it gives [fault.ErrProtected] if one is pinned or tagged.
func (c *Catalog) Empty(launch Launch, how Takeover, evenMarked bool, now time.Time) error {
	if c.Launch.Token == launch.Token {
		return nil
	}
	if err := c.checkTakeover(how); err != nil {
		return err
	}
	if c.Launch.Tool && c.Phase != Closed && !how.Force {
		return fmt.Errorf("%w: an import or a copy into it is under way, or was interrupted; to delete it all the same, force this (--force)", fault.ErrBusy)
	}
	if err := c.CheckUnmarked(now); err != nil && !evenMarked {
		return err
	}
	c.Rows, c.Tainted = nil, nil
	return c.Reset(launch)
}

// Prune carries out a policy's decisions: it unlists some checkpoints, and begins to move
// others to a colder class. The policy has already spared what must be kept, so the
// decisions must have been made on this very catalog.
func (c *Catalog) Prune(remove map[format.ID]bool, move map[format.ID]tier.Class, now time.Time) {
	released := map[format.ID]bool{} // the saves whose objects a removed row was using
	for i := range c.Rows {
		row := &c.Rows[i]
		if remove[row.ID] {
			for _, id := range row.Saves() {
				released[id] = true
			}
		} else if class, ok := move[row.ID]; ok {
			row.beginMove(class, now)
		}
	}
	c.unlist(remove)

	// A shard that several rows use is in the class of the warmest of them. If that row
	// has just gone, the shard can follow the colder rows now.
	for i := range c.Rows {
		row := &c.Rows[i]
		if Coldness(row.Class) > 0 && slices.ContainsFunc(row.Saves(), func(id format.ID) bool { return released[id] }) {
			row.Moving = true
		}
	}
}

// unlist removes rows. What no other row needs of their objects is garbage once the swap
// has landed, and a tainted save that is garbage need not be remembered.
func (c *Catalog) unlist(ids map[format.ID]bool) {
	c.Rows = slices.DeleteFunc(c.Rows, func(r Row) bool { return ids[r.ID] })
	if len(c.Tainted) > 0 {
		needs := c.Needs()
		c.Tainted = slices.DeleteFunc(c.Tainted, func(id format.ID) bool { return needs[id].Users == nil })
	}
}

func (r *Row) beginMove(to tier.Class, now time.Time) {
	r.Class = to
	r.Moved = now.UTC()
	r.Moving = true
}

// BeginRehydration begins to move a checkpoint out of the archive. The checkpoint is not
// restorable until [Catalog.FinishMoves] has recorded that its objects have arrived.
func (c *Catalog) BeginRehydration(id format.ID, now time.Time) {
	if row := c.Row(id); row != nil && !row.Rehydrating {
		row.beginMove(tier.Hot, now)
		row.Rehydrating = true
	}
}

// MarkHot makes an archived checkpoint restorable at once. It is for a run whose files
// have been moved to a store without tiers, where there is nothing to wait for.
func (c *Catalog) MarkHot(id format.ID, now time.Time) {
	if row := c.Row(id); row != nil {
		row.beginMove(tier.Hot, now)
		row.finishMove()
	}
}

// MoveResult is how the move of one save's objects ended.
type MoveResult struct {
	// Done says that the objects are in the class that was asked for.
	Done bool
	// Refused says that the store would not move some of them, which stay in Class.
	Refused bool
	Class   tier.Class
	// MayBeArchived says that some are in the archive, or may be on their way there.
	MayBeArchived bool
}

// FinishMoves records how the moves that an earlier catalog asked for have ended. Results
// is by save. A row stays Moving, for the next pruner to finish, unless the objects of all
// its saves have arrived, or the store has refused the class and all can still be read.
func (c *Catalog) FinishMoves(earlier *Catalog, results map[format.ID]MoveResult) {
	for i := range c.Rows {
		row := &c.Rows[i]
		if !row.Moving {
			continue
		}
		if was := earlier.Row(row.ID); was == nil || !was.Moving || !was.Moved.Equal(row.Moved) {
			continue // somebody else began this move since, and the results are not about it
		}
		readable := !slices.ContainsFunc(row.Saves(), func(id format.ID) bool { return results[id].MayBeArchived })
		if own := results[row.ID]; own.Refused && readable && Coldness(own.Class) < Coldness(row.Class) {
			row.Class = own.Class
			row.Moved = time.Time{}
			row.Moving = false
		} else if !slices.ContainsFunc(row.Saves(), func(id format.ID) bool { return !results[id].Done }) {
			row.finishMove()
		}
	}
}

func (r *Row) finishMove() {
	r.Moving = false
	r.Rehydrating = false
}

// Copies by file tools

// markAdopted records that the catalog, a stray with the given checksum, is now the store's own.
func (c *Catalog) markAdopted(sum string) { c.Adopted, c.stray = sum, false }

// absorb keeps what would be lost with older versions of the catalog, which are in the same
// store because one copy was made over another. Whole has the checkpoints whose files are there.
//
// Their pins carry over, and so do the tags that this catalog does not have, each with its
// checkpoint if that has been pruned. If the copy was cut short, the checkpoints that have not
// arrived are listed as damaged, and none that is whole is given up.
func (c *Catalog) absorb(older []*Catalog, whole map[format.ID]bool, now time.Time) {
	missing := slices.DeleteFunc(slices.Clone(c.Rows), func(r Row) bool { return whole[r.ID] || r.Damage != "" })
	for _, old := range older {
		for _, row := range old.Rows {
			pins := row.Pins.portable(now)
			tags := slices.DeleteFunc(row.Tags.Live(now), func(tag Mark) bool { return c.tagged(tag.Name) != nil })
			if c.Row(row.ID) == nil && whole[row.ID] && len(pins)+len(tags)+len(missing) > 0 {
				c.takeBack(row)
			}
			// These fail only if the row is gone, or has many marks already.
			for _, pin := range pins {
				_ = c.Pin(row.ID, pin, now)
			}
			for _, tag := range tags {
				_ = c.Tag(row.ID, tag, now)
			}
		}
	}
	for _, row := range missing {
		c.MarkDamaged(row.ID, row.ID, "files that had not been copied; once the copy is finished, run `cairn verify`")
	}
}

// takeBack lists a row again, without its marks. It never becomes the latest: a row that was
// removed from the end had been rolled back, or was damaged.
func (c *Catalog) takeBack(row Row) {
	at := c.firstSince(row.ID)
	row.Pins, row.Tags = nil, nil
	row.Rejected = row.Rejected || c.undid(c.Origin(&row)) || !slices.ContainsFunc(c.Rows[at:], func(r Row) bool { return r.Good() })
	c.Rows = slices.Insert(c.Rows, at, row)
}

// Repair
//
// A repair builds a catalog in memory, from the manifests, to replace one that is lost. The
// invariants hold for it only after FinishRepair, and it is not stored until then.

// BeginRepair returns a copy of the catalog with no rows. All else carries over, including
// the fields that this version does not know.
func (c *Catalog) BeginRepair() *Catalog {
	rebuilt := *c
	rebuilt.Rows = nil
	return &rebuilt
}

// RepairPin is the pin on every row that a repair has listed. The run's pins and policy
// may have been lost with the catalog, so nothing is pruned until an operator has looked.
const RepairPin = "repaired"

// Relist lists and pins a save whose manifest a repair has found. The saves must be
// relisted oldest first.
func (c *Catalog) Relist(row Row, now time.Time) {
	if c.Row(row.ID) != nil {
		return
	}
	row.Pins = append(row.Pins.Live(now).Without(RepairPin), Mark{Name: RepairPin})
	c.insert(row)
}

// FinishRepair goes through a generation above the newest of which the store has any
// trace. That fences every job, puts the floor above every row, and makes sure that no id
// which may be in the store or in a spool is given out again.
func (c *Catalog) FinishRepair(launch Launch, newestGeneration int64) error {
	if newestGeneration > c.Generation { // Nothing is known of that generation's launch.
		c.Generation = newestGeneration
		c.Phase = Forming
	}
	return c.Reset(launch)
}

// Identify fills in a row that a repair listed unread, now that its manifest can be read.
func (c *Catalog) Identify(id format.ID, fromManifest Row) {
	row := c.Row(id)
	if row == nil || !row.Unread() {
		return
	}
	row.Step = fromManifest.Step
	row.World = fromManifest.World
	row.Committed = fromManifest.Committed
	row.Bytes = fromManifest.Bytes
	row.Stored = fromManifest.Stored
	row.Metrics = fromManifest.Metrics
	row.Borrows = fromManifest.Borrows
	row.Origin = fromManifest.Origin
	row.DifferingReplicas = fromManifest.DifferingReplicas
	row.NaN, row.NaNCount = fromManifest.NaN, fromManifest.NaNCount
	row.History = fromManifest.History
	c.moveBefore(id, successorsOf(row.Origin))
}

// appendKeepingLast appends an item to a list, and returns the last n items of the result.
func appendKeepingLast[T any](list []T, n int, item T) []T {
	return append(list[max(len(list)-n+1, 0):], item)
}
