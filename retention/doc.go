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
//   - a damaged one, until a newer good one exists;
//   - all of them, when none is good.
//
// A checkpoint is good unless it is damaged or rejected. One that is not good
// matches no rule, takes no rule's slot, and is never moved.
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
// warmer one. Azure bills at least 30 days in cool, 90 in cold and 180 in
// archive, so a checkpoint stays put until it has served its tier's minimum,
// and does not enter a tier when the policy would remove it before the minimum
// there. For rules that count checkpoints, that forecast assumes that the run
// keeps the pace of its last two commits, unless it has been silent for a day
// and for twice that gap. A rehydrated checkpoint stays hot for 7 days. A
// protected checkpoint is never archived.
package retention
