#!/bin/sh
# Installs the benchmark's peers from conda-forge, each in an environment of its
# own. Usage: bench/install-peers.sh [DIRECTORY]; give the same one to -peers.
set -eu

if ! command -v micromamba >/dev/null; then
	echo "install-peers: install micromamba first, and put it on the PATH" >&2
	exit 1
fi
dir=${1:-.cache/peers}
mkdir -p "$dir"
dir=$(cd "$dir" && pwd)

install() {
	name=$1
	shift
	micromamba create --yes --prefix "$dir/$name" --override-channels --channel conda-forge "$@"
}

install torch pytorch-cpu=2.14.1 safetensors=0.7.0 numpy hatchling pip # The last two build the Python package.
install orbax python=3.11 orbax-checkpoint=0.11.39 'jaxlib=*=cpu*'
install rclone rclone=1.73
