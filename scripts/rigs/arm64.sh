#!/usr/bin/env bash
# Runs tests that are built for linux/arm64 under qemu-user. That shows results, and says nothing of
# speed, or of races that only a real arm64 core's memory order allows.
#
#   scripts/rigs/arm64.sh          the packages that deal in bytes and system calls, and a job
#   scripts/rigs/arm64.sh all      every package whose tests start no program of their own
. "$(dirname "$0")/common.sh"
need qemu-user
isolate "$@"

arm64() { CGO_ENABLED=0 GOARCH=arm64 go "$@"; }

packages=(./internal/base/... ./internal/format/... ./internal/data/... ./shard/... ./tier/dir)
if [ "${1:-}" = all ]; then
	packages+=(./checkpoint/... ./internal/{driver,job,run}/... ./internal/store/{group,object} ./retention ./tier/{azure,open})
fi
# CI is unset so that the tests which need Azurite or an S3 server are skipped.
CI= CAIRN_AZURITE= CAIRN_S3_SERVER= arm64 test -vet=off -count=1 -timeout 30m -exec qemu-aarch64 "${packages[@]}"

# Each architecture must resume from the other's saves, and read the same bits out of the store.
go build -o "$work/amd64/" ./cmd/cairn ./examples/train
arm64 build -o "$work/arm64/" ./cmd/cairn ./examples/train
cd "$work"
on() { if [ "$1" = arm64 ]; then qemu-aarch64 "$1/$2" "${@:3}"; else "$1/$2" "${@:3}"; fi; }
step=0
for arch in amd64 arm64 amd64; do
	on $arch train -store store -spool spool -steps $((step + 40)) >log
	[ $step = 0 ] || grep -qx "resumed from step $step" log
	step=$((step + 40))
	on amd64 cairn export store amd64.safetensors --force >/dev/null 2>&1
	on arm64 cairn export store arm64.safetensors --force >/dev/null 2>&1
	cmp amd64.safetensors arm64.safetensors
done
on arm64 cairn verify store
