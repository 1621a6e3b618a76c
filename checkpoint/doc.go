// Package checkpoint saves and restores the state of a training job.
//
// A trainer calls [Join] on every rank, then [Job.Restore], then [Job.Save] as
// it goes, and [Job.Close] at the end. Save returns when the rank's shard is
// safe on the local disk. In the background it is uploaded to the store, and
// once every rank's is there the save commits and becomes a checkpoint, which
// survives the loss of every node. The ranks agree through the store alone:
// there is no server.
//
// Everything else, from an evaluator to a script that prunes, calls [OpenRun].
// Joining a run stops the job that was running it; opening one does not.
//
// Package [github.com/cairnckpt/cairn/shard] describes state, and package
// [github.com/cairnckpt/cairn/tier/open] opens a store.
package checkpoint
