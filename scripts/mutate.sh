#!/usr/bin/env bash
# Removes each of the commit protocol's checks in turn, and shows that the
# simulation then fails. The source is never changed: mutants are overlays.
#
#   scripts/mutate.sh [MUTANT...]
#
# SEEDS is how many seeds a mutant gets to be caught in.
set -euo pipefail
cd "$(dirname "$0")/.."

seeds=${SEEDS:-5000}
chosen=" $* "
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tried=0 failed=0

problem() {
	echo "FAIL $1" >&2
	failed=$((failed + 1))
}

# mutate NAME FILE OLD NEW EVIDENCE replaces OLD, which must occur once in FILE.
# The simulation must then report something that matches the pattern EVIDENCE.
mutate() {
	local name=$1 file=$2 old=$3 new=$4 evidence=$5 source
	[[ $chosen == "  " || $chosen == *" $name "* ]] || return 0
	tried=$((tried + 1))
	source=$(<"$file")
	if [[ $source != *"$old"* || ${source#*"$old"} == *"$old"* ]]; then
		problem "$name: the text to replace does not occur exactly once in $file"
		return
	fi
	printf '%s\n' "${source%%"$old"*}$new${source#*"$old"}" >"$work/mutant.go"
	printf '{"Replace": {"%s": "%s"}}\n' "$PWD/$file" "$work/mutant.go" >"$work/overlay.json"
	if ! go test -vet=off -overlay "$work/overlay.json" -c -o "$work/mutant.test" ./checkpoint; then
		problem "$name: the mutant does not compile"
	elif "$work/mutant.test" -test.run '^TestSimSafety$' -test.timeout 10m -sim.seeds "$seeds" >"$work/log" 2>&1; then
		problem "$name: the mutant survived $seeds seeds"
	elif ! grep -Eq "$evidence" "$work/log"; then
		cat "$work/log" >&2
		problem "$name: the simulation failed, but not with /$evidence/"
	else
		echo "ok   $name: caught by $(grep -Eom1 'seed [0-9]+' "$work/log"): $(grep -Em1 "$evidence" "$work/log" | sed -E 's/.*(failed|and then): //' | cut -c1-160)"
	fi
}

mutate generation internal/catalog/protocol.go \
	$'if err := c.Check(t); err != nil {\n\t\treturn err\n\t}\n\tif c.Settled(row.ID) {' \
	'if c.Settled(row.ID) {' \
	'of the fenced generation'

mutate floor internal/catalog/protocol.go \
	'if c.Settled(row.ID) {' \
	'if false {' \
	'lowered the floor|which was settled|its row .* makes no sense'

# A message replaces the one that is there, so a second process can take a seat.
mutate create-only-messages internal/object/object.go \
	'if err := store.Create(ctx, name, tier.Bytes(data)); !errors.Is(err, tier.ErrExists) {' \
	'_ = store.Remove(ctx, name); if err := store.Create(ctx, name, tier.Bytes(data)); !errors.Is(err, tier.ErrExists) {' \
	'deleted group/.*still needed|which process has the seat'

# The store lets a late or repeated write replace a shard.
mutate create-only-shards internal/memstore/memstore.go \
	'if s.objects[name] != nil {' \
	'if s.objects[name] != nil && !strings.HasSuffix(name, ".shard") {' \
	'changed the stored object'

# The shards that have arrived are taken for the whole save. The checks behind
# this one then refuse a save that was only late.
mutate all-shards internal/commit/commit.go \
	'if missing := format.Missing(world, func(rank int) bool { return sizes[rank] > 0 }); missing != nil {' \
	'if len(sizes) > 0 { world = len(sizes) } else if missing := format.Missing(world, func(int) bool { return false }); missing != nil {' \
	'saved as one of|nothing explains.*(corrupt|not committed)|was not salvaged'

mutate base-is-listed internal/catalog/protocol.go \
	'base == nil || !base.Restorable() {' \
	'base != nil && !base.Restorable() {' \
	'was not listed as good'

((tried > 0)) || problem "no mutant is called$chosen"
exit $((failed > 0))
