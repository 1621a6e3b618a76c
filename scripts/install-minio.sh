#!/usr/bin/env bash
# Installs MinIO under .cache unless it is there, and prints its path.
set -euo pipefail
cd "$(dirname "$0")/.."

version=2025.01.20.14.49.07
prefix=$PWD/.cache/minio-$version
if [ ! -f "$prefix/ready" ]; then
	echo "Installing MinIO $version" >&2
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "minio-server=$version" >&2
	touch "$prefix/ready"
fi
echo "$prefix/bin/minio"
