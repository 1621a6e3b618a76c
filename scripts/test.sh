#!/usr/bin/env bash
# Runs every test: those in Go with the race detector, and then those of the Python package. Under
# .cache it installs Azurite if Node is there, MinIO if micromamba is, and in CI the other programs
# that tests use. Arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ -z "${CAIRN_AZURITE:-}" ] && command -v node >/dev/null && command -v npm >/dev/null; then
	CAIRN_AZURITE=$(scripts/install-azurite.sh)
	export CAIRN_AZURITE
fi
if [ -z "${CAIRN_AZURITE:-}" ] && [ "${CI:-}" = true ]; then
	echo "Node is not installed, so the Azurite tests cannot run. In CI that is a failure." >&2
	exit 1
fi

if [ -z "${CAIRN_S3_SERVER:-}" ] && command -v micromamba >/dev/null; then
	CAIRN_S3_SERVER=$(scripts/install-minio.sh)
	export CAIRN_S3_SERVER
fi

if [ "${CI:-}" = true ]; then
	PATH=$PATH:$(scripts/install-tools.sh)
fi

go test -race -timeout 15m "$@" ./...
go -C adapters/gomlx test -race "$@" ./...
scripts/test-python.sh

[ -n "${CAIRN_AZURITE:-}" ] || echo "The Azurite tests were left out: install Node to run them."
[ -n "${CAIRN_S3_SERVER:-}" ] || echo "The S3 tests were left out: install micromamba, or set CAIRN_S3_SERVER to the path of minio."
command -v mpirun >/dev/null || echo "The mpirun test was left out: install Open MPI to run it."
for tool in torchrun transformers rclone rsync; do
	command -v $tool >/dev/null || echo "The $tool test was left out: scripts/install-tools.sh installs it."
done
