// Train is one rank of a small training job that checkpoints with Cairn. Run it
// alone, or under any launcher:
//
//	train -store /data/run1 -spool /mnt/nvme/cairn -steps 200 -every 20
//	mpirun -n 4 train -store /data/run1 -spool /mnt/nvme/cairn -steps 400
//
// Kill it and run it again, on any number of ranks: it ends with the same
// weights. SIGTERM to any one rank makes all save one step, commit and exit, as does
// an eviction notice with -spot-url. The status is then 0, which a scheduler takes for a
// finished job, unless -stop-status gives another. Each rank prints:
//
//	fresh run                            or "resumed from step 120"
//	rank 0 step 20 local, loss 0.4213    in the spool; "uploaded" without one
//	rank 0 step 20 protected             with -peers: it would survive the loss of a node
//	rank 0 step 20 committed             every rank's part is in the store
//	rank 0 step 200 digest 5f1c...       of its part of the state, at the end
//
// A rank that resumes also says how many bytes it read from its spool, from peers and
// from the store, and whether that save has committed yet.
//
// With -peers 1, each save is copied to another node. The ranks listen on loopback unless
// -peer-addr says otherwise. To try it on one machine, give each rank its own -spool and
// its own CAIRN_NODE.
//
// Without -step-time it can save faster than the store commits. Cairn then skips
// some saves, and warns of it, rather than stall training.
//
// The training loop is in examples/internal/trainer/trainer.go.
package main

import (
	"os"

	"github.com/cairnckpt/cairn/examples/internal/trainer"
)

func main() { os.Exit(trainer.Main(os.Args[1:])) }
