// Package salvage commits what the last job left behind.
//
// A job that dies leaves saves that never committed: its leftovers. Some of a leftover's
// shards may be in the store, and others only in the spools of the job's nodes. The next
// job salvages them as it joins, and so does `cairn drain`. The next job may have another
// world size, and its ranks may be on other nodes, so any rank may be the holder of any
// old rank's shard.
//
// A salvage goes like this:
//
//  1. Every rank lists the shards in its node's spool with [Holdings] (holdings.go). The
//     caller gathers the lists at rank 0.
//  2. Rank 0 calls [Salvager.Plan]. That finds the leftovers in those lists and in the
//     store, and puts them in the order of [order.Salvage] (survey.go). It returns the first
//     [Task], which names a leftover and a holder for each shard that the store lacks. The
//     caller sends the task to every rank.
//  3. Every rank calls [Salvager.Run] (salvage.go), which has one round of messages for each
//     task. The holders upload their shards (upload.go) and tell rank 0 how that went. Rank 0
//     commits the leftover, or turns to other holders or to the next leftover, and answers
//     with the next task (planner.go). The last task has no save, and carries the [Report].
//
// A job that resumes fast calls [Salvager.Draft] between the last two steps (draft.go). That
// describes the newest whole leftover, so that the ranks can load it from where it lies. The
// last step then runs in the background.
//
// A leftover is passed over only if it is incomplete or is itself bad. Any other failure,
// such as an outage or an unreadable disk, ends the salvage with an error. Every leftover
// that is newer than the last commit is then still pending, and the next salvage finds it.
package salvage
