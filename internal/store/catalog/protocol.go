package catalog

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/retention"
)

// Every change in this file is idempotent, because a swap whose reply was lost
// is tried again on whatever the catalog has become.

// Begin starts a generation for a launch, which fences every earlier one.
func (c *Catalog) Begin(launch Launch) {
	if c.Launch.Token == launch.Token {
		return
	}
	if c.Run == uuid.Nil {
		c.Run = uuid.New()
	}
	if c.Generation > 0 && c.Floor.Generation == c.Generation {
		c.Ancestors = append(c.Ancestors[max(len(c.Ancestors)-mostAncestors+1, 0):], Ancestor{
			Generation: c.Generation, Token: c.Launch.Token, Tool: c.Launch.Tool, Undrained: c.Launch.Spool && c.Phase != Closed, Floor: c.Floor,
		})
	}
	c.Generation++
	c.Launch, c.Phase, c.Commits, c.Refusal = launch, Forming, nil, Refusal{}
}

// OfferPolicy is for a launch that has committed nothing, and may be a mistake.
// If its policy is not the one that the checkpoints were kept under, neither holds.
func (c *Catalog) OfferPolicy(policy retention.Policy) {
	if len(c.Rows) == 0 {
		c.Policy = policy
	} else if !reflect.DeepEqual(c.Policy, policy) {
		c.Policy = retention.Policy{}
	}
}

// BeginTool starts a generation in which a tool commits one save. Unless it is
// forced, it fences no job and abandons no job's saves.
func (c *Catalog) BeginTool(launch Launch, force bool) error {
	if c.Busy() && !force {
		return fmt.Errorf("%w: generation %d began at %s and has not closed. If the job is dead, save what it left with `cairn drain`; then force this (--force), which stops it if it is alive",
			fault.ErrBusy, c.Generation, c.Launch.Started.Format(time.RFC3339))
	}
	interrupted := c.Launch.Tool && launch.ID != "" && c.Launch.ID == launch.ID && c.Floor.Seq == 0
	if !interrupted {
		c.Begin(launch)
	}
	return c.Start(c.Term())
}

// Check fails unless t is the current term.
func (c *Catalog) Check(t Term) error {
	switch {
	case c.Run != t.Run:
		return fmt.Errorf("%w: the store now holds another run; stop this job", fault.ErrFenced)
	case c.Generation != t.Generation:
		return fmt.Errorf("%w: it is generation %d, and a later launch or a rollback began generation %d at %s; stop this job",
			fault.ErrFenced, t.Generation, c.Generation, c.Launch.Started.Format(time.RFC3339))
	case c.Launch.Token != t.Launch:
		return fmt.Errorf("%w: the store has been reset from a copy, and another launch began at %s; stop this job",
			fault.ErrFenced, c.Launch.Started.Format(time.RFC3339))
	}
	return nil
}

// CheckReached fails if the run's catalog was once seen at a higher floor. It is
// then an older one put back, and a swap would make garbage of checkpoints.
func (c *Catalog) CheckReached(run uuid.UUID, floor format.ID) error {
	if c.Run == run && !c.Settled(floor) {
		return lost(fmt.Sprintf("it ends at save %s, and had reached %s", c.Floor, floor))
	}
	return nil
}

// Start ends the forming of a generation, and abandons all that earlier ones
// left unsettled.
func (c *Catalog) Start(t Term) error {
	if err := c.Abandon(t, format.ID{Generation: t.Generation}); err != nil {
		return err
	}
	if c.Phase == Forming {
		c.Phase, c.Skip = Running, Skip{}
	}
	return nil
}

// Commit lists a save whose shards and manifest are stored. Bases are the
// checkpoints that its shards borrowed from.
func (c *Catalog) Commit(t Term, row Row, bases []format.ID) error {
	if done, err := c.CheckCommit(t, row.ID); done || err != nil {
		return err
	}
	if err := c.checkBorrows(&row, bases); err != nil {
		return err
	}
	c.Floor = row.ID
	c.Insert(row)
	if row.ID.Generation == c.Generation {
		c.noteCommit(row.ID.Seq)
	}
	return nil
}

// CheckCommit reports whether a save has committed already, or else why a term may
// not commit it.
func (c *Catalog) CheckCommit(t Term, id format.ID) (done bool, err error) {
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

func (c *Catalog) noteCommit(seq int64) {
	const remembered = 64
	if last := len(c.Commits) - 1; last >= 0 && c.Commits[last][1] == seq-1 {
		c.Commits[last][1] = seq
		return
	}
	c.Commits = append(c.Commits[max(len(c.Commits)-remembered+1, 0):], [2]int64{seq, seq})
}

// Abandon settles every save up to id without committing it.
func (c *Catalog) Abandon(t Term, id format.ID) error {
	if err := c.Check(t); err != nil {
		return err
	}
	if !c.Settled(id) {
		c.Floor = id
	}
	return nil
}

// SkipSaves abandons the saves up to s.Through, apart from those that s spares.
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
		return c.Abandon(t, format.ID{Generation: t.Generation, Seq: s.Spared[0].Seq - 1})
	}
	return c.Abandon(t, s.Through)
}

// Refuse skips a save whose shards do not fit together by a mistake of the
// caller's, which every rank is then told of.
func (c *Catalog) Refuse(t Term, s Skip) error {
	if c.Check(t) == nil && c.Pending(s.Through) {
		c.Refusal = Refusal{ID: s.Through, Reason: s.Why.Text}
	}
	return c.SkipSaves(t, s)
}

// Discard abandons every save that has not committed. Unless it is forced, it
// fences no job that has got as far as running.
func (c *Catalog) Discard(launch Launch, force bool) error {
	if c.Busy() && c.Phase == Running && !force {
		return fmt.Errorf("%w: generation %d began at %s and has not closed. If the job is dead, or should be stopped, force this (--force)",
			fault.ErrBusy, c.Generation, c.Launch.Started.Format(time.RFC3339))
	}
	return c.Reset(launch)
}

// Reset runs a whole generation in which nothing is saved. It fences every job,
// and abandons what they left unsettled.
func (c *Catalog) Reset(launch Launch) error {
	c.Begin(launch)
	return errors.Join(c.Start(c.Term()), c.Close(c.Term()))
}

// Close says that the term will commit nothing more.
func (c *Catalog) Close(t Term) error {
	if err := c.Check(t); err != nil {
		return err
	}
	c.Phase = Closed
	return nil
}

// MarkDamaged takes a checkpoint out of use. It does nothing to a row that was
// removed meanwhile, whose objects are missing for that reason.
func (c *Catalog) MarkDamaged(id, holder format.ID, problem string) {
	row := c.Row(id)
	if row == nil {
		return
	}
	if row.Damage == "" {
		row.Damage = problem
	}
	if !slices.Contains(c.Tainted, holder) {
		c.Tainted = append(c.Tainted, holder)
	}
}

// Identify fills in an unread row from its manifest, which can be read again.
func (c *Catalog) Identify(id format.ID, written Row) {
	row := c.Row(id)
	if row == nil || !row.Unread() {
		return
	}
	row.Step, row.World, row.Committed, row.Bytes, row.Stored = written.Step, written.World, written.Committed, written.Bytes, written.Stored
	row.Metrics, row.Borrows, row.Origin, row.DifferingReplicas = written.Metrics, written.Borrows, written.Origin, written.DifferingReplicas
	c.MoveBefore(id, after(row.Origin))
}

// Rollback makes a checkpoint the latest. It rejects the later rows, fences the
// live job, and raises the floor so that salvage brings nothing back.
func (c *Catalog) Rollback(launch Launch, id format.ID) error {
	if c.Launch.Token == launch.Token {
		return nil
	}
	at := slices.IndexFunc(c.Rows, func(r Row) bool { return r.ID == id })
	if at < 0 {
		return fmt.Errorf("%w: %s", fault.ErrNotFound, id)
	}
	if err := c.Rows[at].CheckRestorable(); err != nil {
		return err
	}
	for i := at + 1; i < len(c.Rows); i++ {
		c.Rows[i].Rejected = true
	}
	return c.Reset(launch)
}

// Tag puts a tag on a row, and takes it off any other.
func (c *Catalog) Tag(row *Row, tag Mark) error {
	for i := range c.Rows {
		c.Rows[i].Tags = c.Rows[i].Tags.Without(tag.Name)
	}
	return row.Tags.Set(tag, time.Now())
}

// AccessInterval is how precisely a row records its last access. Loads that come
// more often than this cause no swap.
const AccessInterval = time.Hour

// NoteAccess records that a checkpoint has been loaded.
func (c *Catalog) NoteAccess(id format.ID, now time.Time) {
	if row := c.Row(id); row != nil && now.Sub(row.Accessed) >= AccessInterval {
		row.Accessed = now.UTC()
	}
}

// Unlist removes rows. Their objects become garbage once the swap has landed.
func (c *Catalog) Unlist(ids map[format.ID]bool) {
	c.Rows = slices.DeleteFunc(c.Rows, func(r Row) bool { return ids[r.ID] })
	if len(c.Tainted) > 0 {
		needs := c.Needs()
		c.Tainted = slices.DeleteFunc(c.Tainted, func(id format.ID) bool { return needs[id].Users == nil })
	}
}
