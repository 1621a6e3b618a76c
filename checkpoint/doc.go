// Package checkpoint saves and restores the state of a training job.
//
// A run is one training history, kept in one store. A job is the processes that are
// training it now, and each of them is a rank. A trainer calls [Join] on every rank,
// then [Job.Restore], then [Job.Save] as it goes, and [Job.Close] at the end. [Train] is
// that whole loop in one call.
//
// Save returns when the rank's part of the state, its shard, is safe in the spool, a
// directory on the local disk. The shard is uploaded to the store in the background.
// Once every rank's shard is there, the save commits and becomes a checkpoint, which
// survives the loss of every node. Until then the save may still be skipped: see
// [Job.Save] and [Job.Wait]. The ranks agree through the store alone; there is no server.
//
// Everything else, from an evaluator to a script that prunes, calls [OpenRun].
// Joining a run stops the job that was running it; opening one does not.
//
// Package [github.com/cairnckpt/cairn/shard] describes state, package
// [github.com/cairnckpt/cairn/tier/open] opens a store, and package
// [github.com/cairnckpt/cairn/checkpoint/checkpointtest] crashes a trainer in a test.
package checkpoint
