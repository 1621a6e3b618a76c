// Package retention decides which checkpoints to keep, remove, or move to a
// colder access tier, and says why. It does no I/O and reads no clock:
// [Policy.Apply] is a function of its arguments alone.
//
// # What is kept
//
// A checkpoint stays if any keep rule of the [Policy] wants it, and a policy
// without keep rules wants them all. "Newest" always means last committed,
// never the highest step or the latest time. A time in the future counts as now.
//
// These are protected, so that no policy removes them:
//
//   - a pinned or tagged checkpoint;
//   - the newest good one, and the newest good one outside the archive;
//   - the same two among those without NaN;
//   - a damaged one, until a newer good one exists;
//   - all of them, when none is good.
//
// A checkpoint is good unless it is damaged, or a rollback has rejected it by
// going back to an earlier one. One that is not good matches no rule, does not
// count towards any rule's number, and is never moved.
//
// # The archive
//
// An archived checkpoint takes hours to read, so Last: N keeps the newest N
// that can be restored at once. It also keeps an archived one that is among the
// newest N of all, for exactly as long as if it had not been archived. Last
// therefore keeps at most 2N. The other keep rules ignore tiers.
//
// # The size cap
//
// MaxBytes overrules the keep rules, but not protection. It gives up
// checkpoints in this order, each ranked by the strongest rule that keeps it:
// those that are not good; those kept for being recent, unscored, or by default;
// those kept by Hourly, Daily or Weekly; by EverySteps; by Last; by Best. Within
// a group the oldest goes first, except that Best gives up its worst first. A
// checkpoint that needs no storage beyond what stays anyway is spared.
//
// # Moves
//
// A checkpoint moves to the coldest tier that is due and allowed, and never to a
// warmer one. A protected checkpoint is never archived, and one that has been
// rehydrated (brought out of the archive) stays hot for 7 days.
//
// Azure bills a stay of at least 30 days in cool, 90 in cold and 180 in archive.
// So a checkpoint does not move on from a tier before that minimum has passed,
// and does not enter one if the policy is expected to remove it sooner. For rules
// that count checkpoints, such as Last, that forecast assumes that the run goes
// on committing at the interval between its last two commits. A run is taken to
// have stopped once it has committed nothing for a day and for twice that interval.
package retention
