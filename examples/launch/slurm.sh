#!/bin/bash
# examples/train on Slurm. NOT RUN: this script has never been on a cluster.
#
#   CGO_ENABLED=0 go build -o train ./examples/train
#   STORE=https://ACCOUNT.blob.core.windows.net/ckpt/run1 sbatch examples/launch/slurm.sh
#
# The nodes sign in with their managed identity. Without "B:", --signal goes to
# the ranks: two minutes before the time limit they save, commit and exit 0.
# Submit the job again to go on. After preemption or a node failure, Slurm does.
#
#SBATCH --job-name=cairn-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# The spool has no job id in its path, so the next job can salvage from it.
# Each save is also copied to the other node, so losing one costs only the last few steps.
# Set CAIRN_PEER_ADDR to the fast interface, such as ib0, if that is not a node's first.
srun --kill-on-bad-exit=1 ./train \
	-store "${STORE:?set STORE to a Blob URL or a shared directory}" \
	-spool "/mnt/nvme/$USER/cairn" \
	-peers 1 -peer-addr "${CAIRN_PEER_ADDR:-}" \
	-steps 1000000 -step-time 100ms -every 600 -local-every 100
