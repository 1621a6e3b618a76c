#!/usr/bin/env bash
# Installs PyTorch under .cache unless it is there, and prints the directory that has torchrun.
set -euo pipefail
cd "$(dirname "$0")/.."

version=2.14.1
prefix=$PWD/.cache/torch-$version
if [ ! -f "$prefix/ready" ]; then
	echo "Installing PyTorch $version" >&2
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "pytorch-cpu=$version" >&2
	touch "$prefix/ready"
fi
echo "$prefix/bin"
