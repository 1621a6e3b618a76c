#!/usr/bin/env bash
# Installs the programs that Cairn is tested with under .cache unless they are there: PyTorch,
# transformers, rclone and rsync, and pytest and hatchling for the Python package. It prints the
# directory that has them.
set -euo pipefail
cd "$(dirname "$0")/.."

torch=2.14.1 transformers=5.9.0 rclone=1.73 pytest=9.1.1
prefix=$PWD/.cache/tools-$torch-$transformers-$rclone-$pytest
if [ ! -f "$prefix/ready" ]; then
	echo "Installing PyTorch $torch, transformers $transformers, rclone $rclone, rsync, pytest $pytest and hatchling" >&2
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge \
		"pytorch-cpu=$torch" "transformers=$transformers" "rclone=$rclone" rsync "pytest=$pytest" hatchling pip >&2
	touch "$prefix/ready"
fi
echo "$prefix/bin"
