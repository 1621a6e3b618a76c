#!/usr/bin/env bash
# Runs every test of both modules with the race detector. It installs Azurite
# under .cache if Node is there, and in CI PyTorch too. Arguments go to `go test`.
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

if [ "${CI:-}" = true ] && ! command -v torchrun >/dev/null; then
	PATH=$PATH:$(scripts/install-torch.sh)
fi

go test -race -timeout 15m "$@" ./...
go -C adapters/gomlx test -race "$@" ./...

[ -n "${CAIRN_AZURITE:-}" ] || echo "The Azurite tests were left out: install Node to run them."
command -v mpirun >/dev/null || echo "The mpirun test was left out: install Open MPI to run it."
command -v torchrun >/dev/null || echo "The torchrun test was left out: install PyTorch to run it."
