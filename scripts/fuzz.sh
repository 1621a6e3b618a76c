#!/usr/bin/env bash
# Runs each fuzz target for a while: scripts/fuzz.sh [TIME [GO TEST FLAGS]]
set -euo pipefail
cd "$(dirname "$0")/.."
time=${1:-2m}
shift || true
failed=0
while IFS=: read -r file declaration; do
	target=${declaration#func }
	echo "$(dirname "$file") $target"
	go -C "$(dirname "$file")" test -run '^$' -fuzz "^$target\$" -fuzztime "$time" -fuzzminimizetime 50x "$@" . </dev/null | tail -n 8 || failed=1
done < <(git grep -oE '^func Fuzz\w+' -- '*_test.go')
exit $failed
