#!/usr/bin/env bash
# Removes each of the protocol's checks in turn, and shows that the simulation or
# the rule's own test then fails. The source is never changed: mutants are overlays.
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
	printf '%s\n' "${source%%"$old"*}$new${source#*"$old"}" >"$work/mutant.go"
	printf '{"Replace": {"%s": "%s"}}\n' "$PWD/$file" "$work/mutant.go" >"$work/overlay.json"
	if ! go test -vet=off -ldflags=-w -overlay "$work/overlay.json" -c -o "$work/mutant.test" ./checkpoint; then
		problem "$name: the mutant does not compile"
		return 1
	fi
}

# mutate NAME FILE OLD NEW EVIDENCE wants the simulation to report something that
# matches the pattern EVIDENCE.
mutate() {
	local name=$1 evidence=$5
	build "${@:1:4}" || return 0
	if "$work/mutant.test" -test.run '^TestSimSafety$' -test.timeout 10m -sim.seeds "$seeds" >"$work/log" 2>&1; then
		problem "$name: the mutant survived $seeds seeds"
	elif ! grep -Eq "$evidence" "$work/log"; then
		cat "$work/log" >&2
		problem "$name: the simulation failed, but not with /$evidence/"
	else
		echo "ok   $name: caught by $(grep -Eom1 'seed [0-9]+' "$work/log"): $(grep -Em1 "$evidence" "$work/log" | sed -E 's/.*(failed|and then): //' | cut -c1-160)"
	fi
}

# rule NAME TEST FILE OLD NEW wants one directed test to fail.
rule() {
	local name=$1 test=$2
	build "$name" "${@:3}" || return 0
	"$work/mutant.test" -test.run "^$test\$" -test.timeout 1m >"$work/log" 2>&1 || true
	if grep -q -- "--- FAIL: $test" "$work/log"; then
		echo "ok   $name: caught by $test"
	else
		problem "$name: the mutant survived $test"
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

rule error-is-not-empty TestAnErrorIsNeverAFreshRun internal/catalog/store.go \
	$'return nil, nil, "", readError(store, err)' 'return &Catalog{}, nil, "", nil'
rule error-is-not-damage TestABrokenTransferIsNotCorruption internal/format/reader.go \
	'case errors.Is(err, fault.ErrCorrupt):' 'case err != nil || errors.Is(err, fault.ErrCorrupt):'
rule all-damaged-is-not-fresh TestWhenAllAreDamagedItIsNeverAFreshRun checkpoint/restore.go \
	'len(cat.Rows) == 0 && last == nil' 'cat.Latest() == nil'
rule chunks-are-verified TestEveryBitOfAStoredCheckpointIsChecked internal/fetch/stream.go \
	'if format.Checksum(plain) != c.Sum {' 'if false {'
rule any-error-fails-all TestAMismatchNeverFallsBack checkpoint/restore.go \
	'if v.Failure != nil {' 'if false {'
rule run-is-in-the-fence TestAJobOfADeletedRunCannotTouchItsSuccessor internal/catalog/protocol.go \
	'case c.Run != t.Run:' 'case false:'
rule lost-catalog TestALostCatalogStopsJoinUntilItIsRepaired internal/catalog/store.go \
	'err != nil || len(runs) == 0 {' 'err != nil || len(runs) >= 0 {'
rule stale-catalog TestALostCatalogStopsJoinUntilItIsRepaired internal/catalog/audit.go \
	'generation <= c.Generation && c.Settled(floor)' 'true'
rule stale-floor TestAnOlderCatalogOfTheSameGenerationIsLost internal/commit/commit.go \
	', Floor: c.Floor}' '}'
rule floor-never-falls TestAnOlderCatalogStopsALiveJob internal/catalog/protocol.go \
	'c.Run == run && !c.Settled(floor)' 'false'
rule unread-keeps-older TestACheckpointRepairedUnreadKeepsWhatItBorrows internal/upkeep/collect.go \
	'id.After(unread) && ' ''
rule copies-go-before-own TestCopiesFromABackupGoBeforeTheRunsLaterCheckpoints internal/catalog/order.go \
	'ok && id.After(above)' 'ok && id.After(above) && c.Rows[i].Origin != ""'
rule copies-do-not-displace TestACopyOfAnotherRunDisplacesTheLatestOnlyByForce checkpoint/copy.go \
	'len(rows) > 0 && !opts.Force' 'false'
rule thawing-is-awaited TestARestoreNeverPassesOverTheArchiveInSilence checkpoint/restore.go \
	'newest != nil && newest.Thawing' 'false'
rule messages-outlive-pruning TestPruningCarriesOnAndTouchesOnlyItsOwn internal/upkeep/collect.go \
	'generation < cat.Generation' 'generation <= cat.Generation'
rule unsettled-is-not-garbage TestPruningCarriesOnAndTouchesOnlyItsOwn internal/upkeep/collect.go \
	'cat.Settled(id) && !needs[id].Listed' '!needs[id].Listed'
rule lent-is-not-garbage TestUnchangedChunksAreBorrowed internal/upkeep/collect.go \
	'isShard && !lent.Contains(rank)' 'isShard && rank >= 0'
rule commit-not-floor TestCloseSucceedsOnTheCommitAndNotOnTheFloor internal/drain/ledger.go \
	'case l.cat.Committed(e.ID):' 'case true:'
rule seat-launch-id TestASeatIsOnlyForItsOwnLaunch internal/join/join.go \
	' && cat.Launch.ID == m.LaunchID' ''
rule seat-world TestASeatIsOnlyForItsOwnLaunch internal/join/join.go \
	' && cat.Launch.World == m.World' ''
rule roster-names-me TestOfTwoProcessesWithOneRankOnlyOneJoins internal/join/join.go \
	'(len(r.Tokens) != m.World || r.Tokens[m.Rank] != seat.Token)' 'false'
rule salvage-world TestSalvage internal/join/salvage.go \
	'World: save.World,' 'World: len(seats),'
rule rollback-raises-the-floor TestRollbackHolds internal/catalog/protocol.go \
	'errors.Join(c.Start(c.Term()), c.Close(c.Term()))' 'errors.Join(c.Close(c.Term()))'
rule one-save-in-flight TestARankUploadsNothingUntilTheSaveBeforeIsSettled internal/drain/ledger.go \
	'{ return e.state != lost })' '{ return e.state != lost && !e.stored })'
rule abandon-only-the-next TestALostSaveIsAbandonedOnlyWhenItIsNext internal/drain/drainer.go \
	'd.Group.ReportLoss(ctx, reported.ID.Seq, through.Seq)' 'd.Group.ReportLoss(ctx, reported.ID.Seq, through.Seq+1)'
rule drop-alike TestTrainingGoesOnThroughAnOutage internal/drain/room.go \
	'return bits.TrailingZeros64(e.ordinal)' 'return bits.Len64(e.ordinal)'
rule milestones-stay TestTrainingGoesOnThroughAnOutage internal/drain/room.go \
	' && !e.Keep' ''
rule commit-deadline TestAMissedCommitDeadlineFailsTheNextSave internal/drain/report.go \
	'time.Since(l.waiting) > patience' 'false'
rule damage-is-not-borrowed TestADamagedSharedChunkIsNotBorrowedAgain internal/catalog/protocol.go \
	'if !slices.Contains(c.Tainted, holder) {' 'if false {'
rule other-state-is-no-repeat TestASecondStateOfOneStepIsNoRepeat checkpoint/repeat.go \
	'*now != *w.fingerprint' 'false'
rule spool-is-synced TestPowerLossLeavesTheOldCheckpointOrTheNew internal/spool/write.go \
	'return f.Sync()' 'return nil'
rule spool-name-is-synced TestPowerLossLeavesTheOldCheckpointOrTheNew internal/spool/write.go \
	'err = s.fs.SyncDir(s.dir)' 'err = nil'

((tried > 0)) || problem "no mutant is called$chosen"
exit $((failed > 0))
