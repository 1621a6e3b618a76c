#!/bin/bash
# examples/train on Slurm. Its arguments go to the trainer.
#
#   CGO_ENABLED=0 go build -o train ./examples/train
#   STORE=https://ACCOUNT.blob.core.windows.net/ckpt/run1 sbatch examples/launch/slurm.sh
#
# The nodes sign in with their managed identity. On Spot machines, add the argument
# -spot-url=http://169.254.169.254.
#
# The job puts itself back in the queue whenever it is stopped before its last step: by an
# eviction notice, or two minutes before the time limit. Without "B:", --signal goes to the
# ranks. It does the same if it fails after ten minutes or more, as when a stop runs out of time.
# After preemption or a node failure, Slurm requeues it. A plain scancel ends it.
#
#SBATCH --job-name=cairn-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail
stopped=75

# The spool has no job id in its path, so the next job can salvage from it.
# Each save is also copied to the other node, so losing one costs only the last few steps.
# Set CAIRN_PEER_ADDR to the fast interface, such as ib0, if that is not a node's first.
srun --kill-on-bad-exit=1 ./train \
	-store "${STORE:?set STORE to a Blob URL or a shared directory}" \
	-spool "/mnt/nvme/$SLURM_JOB_USER/cairn" \
	-peers 1 -peer-addr "${CAIRN_PEER_ADDR:-}" \
	-steps 1000000 -step-time 100ms -every 600 -local-every 100 \
	-stop-status $stopped "$@"
status=$?

# A failure soon after the start would only come again.
if ((status == stopped || status != 0 && SECONDS >= ${REQUEUE_AFTER:-600})); then
	scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
