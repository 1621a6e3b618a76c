#!/usr/bin/env bash
# Removes each of the protocol's checks in turn, and shows that the simulation or
# the rule's own test then fails. The source is never changed: mutants are overlays.
#
#   scripts/mutate.sh [MUTANT...]
#   scripts/mutate.sh -n            only checks that each mutant still fits the source
#
# The mutants are listed in scripts/mutants, a file for each layer.
# SEEDS is how many seeds a mutant gets to be caught in.
set -euo pipefail
cd "$(dirname "$0")/.."

seeds=${SEEDS:-5000}
dry=false
if [ "${1:-}" = -n ]; then
	dry=true
	shift
fi
chosen=" $* "
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tried=0 failed=0

problem() {
	echo "FAIL $1" >&2
	failed=$((failed + 1))
}

# build NAME FILE OLD NEW compiles the tests with OLD, which must occur once in FILE,
# replaced. It fails if there is nothing to run.
build() {
	local name=$1 file=$2 old=$3 new=$4 source
	[[ $chosen == "  " || $chosen == *" $name "* ]] || return 1
	tried=$((tried + 1))
	source=$(<"$file")
	if [[ $source != *"$old"* || ${source#*"$old"} == *"$old"* ]]; then
		problem "$name: the text to replace does not occur exactly once in $file"
		return 1
	fi
	! $dry || return 1
	printf '%s\n' "${source%%"$old"*}$new${source#*"$old"}" >"$work/mutant.go"
	printf '{"Replace": {"%s": "%s"}}\n' "$PWD/$file" "$work/mutant.go" >"$work/overlay.json"
	if ! go test -vet=off -ldflags=-w -overlay "$work/overlay.json" -c -o "$work/mutant.test" "${package:-./checkpoint}"; then
		problem "$name: the mutant does not compile"
		return 1
	fi
}

# A failing seed prints its trace, in which each line starts with the time. That is no evidence.
without_trace() { grep -Ev '^ +[0-9]+\.[0-9]{4} '; }

# mutate NAME FILE OLD NEW EVIDENCE wants the simulation to report something that
# matches the pattern EVIDENCE.
mutate() {
	local name=$1 evidence=$5
	build "${@:1:4}" || return 0
	if "$work/mutant.test" -test.run '^TestSimSafety$' -test.timeout 10m -sim.seeds "$seeds" 2>&1 | without_trace >"$work/log"; then
		problem "$name: the mutant survived $seeds seeds"
	elif ! grep -Eq "$evidence" "$work/log"; then
		cat "$work/log" >&2
		problem "$name: the simulation failed, but not with /$evidence/"
	else
		echo "ok   $name: caught by $(grep -Eom1 'seed [0-9]+' "$work/log"): $(grep -Em1 "$evidence" "$work/log" | sed -E 's/.*(failed|and then): //' | cut -c1-160)"
	fi
}

# rule NAME TEST FILE OLD NEW wants one directed test to fail. It is in
# ./checkpoint, unless the variable package says otherwise.
rule() {
	local name=$1 test=$2
	build "$name" "${@:3}" || return 0
	(cd "${package:-./checkpoint}" && "$work/mutant.test" -test.run "^$test\$" -test.timeout 1m) >"$work/log" 2>&1 || true
	if grep -q -- "--- FAIL: $test" "$work/log"; then
		echo "ok   $name: caught by $test"
	else
		problem "$name: the mutant survived $test"
	fi
}

for list in scripts/mutants/*.sh; do
	. "$list"
done

((tried > 0)) || problem "no mutant is called$chosen"
exit $((failed > 0))
