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
	if ! go test -vet=off -ldflags=-w -overlay "$work/overlay.json" -c -o "$work/mutant.test" "${package:-./checkpoint}"; then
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

# rule NAME TEST FILE OLD NEW wants one directed test to fail. It is in
# ./checkpoint, unless the variable package says otherwise.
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

mutate generation internal/store/catalog/protocol.go \
	$'if err := c.Check(t); err != nil {\n\t\treturn false, err' \
	$'if err := c.Check(t); false {\n\t\treturn false, err' \
	'of the fenced generation'

mutate floor internal/store/catalog/protocol.go \
	'if !c.Pending(id) {' \
	'if false {' \
	'lowered the floor|which was settled|its row .* makes no sense'

# A message replaces the one that is there, so a second process can take a seat.
mutate create-only-messages internal/store/object/object.go \
	'if err := store.Create(ctx, name, tier.Bytes(data)); !errors.Is(err, tier.ErrExists) {' \
	'_ = store.Remove(ctx, name); if err := store.Create(ctx, name, tier.Bytes(data)); !errors.Is(err, tier.ErrExists) {' \
	'deleted group/.*still needed|which process has the seat'

# The store lets a late or repeated write replace a shard.
mutate create-only-shards internal/testkit/memstore/memstore.go \
	'if s.objects[name] != nil {' \
	'if s.objects[name] != nil && !strings.HasSuffix(name, ".shard") {' \
	'changed the stored object'

# The shards that have arrived are taken for the whole save. The checks behind
# this one then refuse a save that was only late.
mutate all-shards internal/run/commit/commit.go \
	'if missing := format.Missing(world, func(rank int) bool { return sizes[rank] > 0 }); missing != nil {' \
	'if len(sizes) > 0 { world = len(sizes) } else if missing := format.Missing(world, func(int) bool { return false }); missing != nil {' \
	'saved as one of|nothing explains.*(corrupt|not committed)|was not salvaged'

mutate base-is-listed internal/store/catalog/protocol.go \
	'base == nil || !base.Restorable() {' \
	'base != nil && !base.Restorable() {' \
	'was not listed as good'

# A copy of a store salvages what its original went on to save.
mutate copy-salvages-the-future internal/data/spool/list.go \
	'if !d.passed(cat.SaverFloor()) {' \
	'if true {' \
	"not of its store's line|had gone on committing"

mutate calls-are-matched internal/run/commit/calls.go \
	'latestFirst <= earliestLast' \
	'latestFirst <= earliestLast || true' \
	'is a mix|did not restore to the bytes'

mutate ranks-catch-up internal/job/drain/series.go \
	'if len(l.heard) == 0 {' \
	'if true {' \
	'did not heal'

mutate salvage-fails-join internal/job/join/join.go \
	'return report, unsalvaged(ctx, salvager.Group, err)' \
	'return report, context.Cause(ctx)' \
	'was not salvaged'

mutate kept-saves-go-first internal/run/order/order.go \
	'return !s.Keep && s.ID != target' \
	'return s.ID != target' \
	'whole (pinned|milestone) save'

mutate unreadable-is-not-bad internal/job/drain/upload.go \
	'case fault.Classify(err) == fault.BadSave:' \
	'case fault.Classify(err) == fault.BadSave || errors.Is(err, spool.ErrUnreadable):' \
	'was abandoned by its own job'

mutate one-bad-reply internal/store/object/reread.go \
	'return Confirm(read, fault.ErrCorrupt, tier.ErrNotFound)' \
	'_, _ = fault.ErrCorrupt, tier.ErrNotFound; return read()' \
	'marked the sound|nothing is corrupt|was abandoned by its own job'

mutate pacing-outlasts-denial internal/job/pace/pace.go \
	'g.Patience = wait.Forever' \
	'g.Patience = 1' \
	'Due still fails'

rule error-is-not-empty TestAnErrorIsNeverAFreshRun internal/store/catalog/store.go \
	'if !errors.Is(err, tier.ErrNotFound) {' 'if err != nil && !errors.Is(err, tier.ErrNotFound) { return record{catalog: &Catalog{}}, nil } else if err == nil {'
rule error-is-not-damage TestABrokenTransferIsNotCorruption internal/format/reader.go \
	'case errors.Is(err, fault.ErrCorrupt):' 'case err != nil || errors.Is(err, fault.ErrCorrupt):'
rule all-damaged-is-not-fresh TestWhenAllAreDamagedItIsNeverAFreshRun checkpoint/restore.go \
	'len(cat.Rows) == 0 && last == nil' 'cat.Latest() == nil'
rule chunks-are-verified TestEveryBitOfAStoredCheckpointIsChecked internal/data/fetch/stream.go \
	'if format.Checksum(plain) != c.Sum {' 'if false {'
rule any-error-fails-all TestAMismatchNeverFallsBack checkpoint/restore.go \
	'if v.Failure != nil {' 'if false {'
rule run-is-in-the-fence TestAJobOfADeletedRunCannotTouchItsSuccessor internal/store/catalog/protocol.go \
	'case c.Run != t.Run:' 'case false:'
rule lost-catalog TestALostCatalogStopsJoinUntilItIsRepaired internal/store/catalog/store.go \
	'err != nil || len(runs) == 0 {' 'err != nil || len(runs) >= 0 {'
rule stale-catalog TestALostCatalogStopsJoinUntilItIsRepaired internal/store/catalog/audit.go \
	'generation <= c.Generation && c.Settled(floor)' 'true'
rule stale-floor TestAnOlderCatalogOfTheSameGenerationIsLost internal/run/commit/commit.go \
	', Floor: c.Floor}' '}'
rule floor-never-falls TestAnOlderCatalogStopsALiveJob internal/store/catalog/protocol.go \
	'c.Run == run && !c.Settled(floor)' 'false'
rule unread-keeps-older TestACheckpointRepairedUnreadKeepsWhatItBorrows internal/run/upkeep/collect.go \
	'id.After(unread) && ' ''
rule copies-go-before-own TestCopiesFromABackupGoBeforeTheRunsLaterCheckpoints internal/store/catalog/order.go \
	'ok && id.After(above)' 'ok && id.After(above) && c.Rows[i].Origin != ""'
rule copies-do-not-displace TestACopyOfAnotherRunDisplacesTheLatestOnlyByForce checkpoint/copy.go \
	'len(rows) > 0 && !opts.Force' 'false'
rule thawing-is-awaited TestARestoreNeverPassesOverTheArchiveInSilence checkpoint/restore.go \
	'newest != nil && newest.Thawing' 'false'
rule messages-outlive-pruning TestPruningCarriesOnAndTouchesOnlyItsOwn internal/run/upkeep/collect.go \
	'generation < cat.Generation' 'generation <= cat.Generation'
rule unsettled-is-not-garbage TestPruningCarriesOnAndTouchesOnlyItsOwn internal/run/upkeep/collect.go \
	'cat.Settled(id) && !needs[id].Listed' '!needs[id].Listed'
rule lent-is-not-garbage TestUnchangedChunksAreBorrowed internal/run/upkeep/collect.go \
	'isShard && !lent.Contains(rank)' 'isShard && rank >= 0'
rule commit-not-floor TestCloseSucceedsOnTheCommitAndNotOnTheFloor internal/job/drain/ledger.go \
	'case l.cat.Committed(e.ID):' 'case true:'
rule seat-launch-id TestASeatIsOnlyForItsOwnLaunch internal/job/join/follow.go \
	' && cat.Launch.ID == m.LaunchID' ''
rule seat-world TestASeatIsOnlyForItsOwnLaunch internal/job/join/follow.go \
	' && cat.Launch.World == m.World' ''
rule roster-names-me TestOfTwoProcessesWithOneRankOnlyOneJoins internal/job/join/follow.go \
	'(len(r.Tokens) != m.World || r.Tokens[m.Rank] != seat.Token)' 'false'
rule salvage-world TestSalvage internal/run/salvage/survey.go \
	'l.world, l.Keep = h.World,' 'l.world, l.Keep = len(holdings),'
rule rollback-raises-the-floor TestRollbackHolds internal/store/catalog/protocol.go \
	'errors.Join(c.Start(c.Term()), c.Close(c.Term()))' 'errors.Join(c.Close(c.Term()))'
rule one-save-in-flight TestARankUploadsNothingUntilTheSaveBeforeIsSettled internal/job/drain/ledger.go \
	'{ return e.state != lost }); i' '{ return e.state != lost && !e.stored }); i'
rule abandon-only-the-next TestALostSaveIsAbandonedOnlyWhenItIsNext internal/job/drain/loss.go \
	'o.Through = max(o.Through, e.ID.Seq)' 'o.Through = max(o.Through, e.ID.Seq+1)'
rule drop-alike TestTrainingGoesOnThroughAnOutage internal/run/order/victim.go \
	'return bits.TrailingZeros64(s.Ordinal)' 'return bits.Len64(s.Ordinal)'
rule milestones-stay TestTrainingGoesOnThroughAnOutage internal/run/order/victim.go \
	's.Keep || ' ''
rule commit-deadline TestAMissedCommitDeadlineFailsTheNextSave internal/job/drain/report.go \
	'time.Since(l.waiting) > patience' 'false'
rule damage-is-not-borrowed TestADamagedSharedChunkIsNotBorrowedAgain internal/store/catalog/protocol.go \
	'if !slices.Contains(c.Tainted, holder) {' 'if false {'
rule other-state-is-no-repeat TestWaitDoesNotHangOnCallsThatCannotBeMatched checkpoint/repeat.go \
	'case w.digest.fingerprint != w.earlier.fingerprint:' 'case false:'
rule spool-is-synced TestPowerLossLeavesTheOldCheckpointOrTheNew internal/data/spool/write.go \
	'return f.Sync()' 'return nil'
rule spool-name-is-synced TestPowerLossLeavesTheOldCheckpointOrTheNew internal/data/spool/write.go \
	'err = o.fs.SyncDir(o.dirPath(o.own))' 'err = nil'

# Identity.
rule spool-serves-its-launch TestForksThatTakeTurnsKeepTheirOwnSaves internal/data/spool/owner.go \
	'origin{cat.Launch.Token, s.store}' 'origin{}'
rule copy-is-from-before TestACopyOfALiveRunDoesNotGetItsLaterSaves internal/job/drain/follow.go \
	'd.Spool == nil || !cat.Floor' 'true || !cat.Floor'
rule copy-stays-behind TestACopyThatHasCaughtUpDoesNotGetTheOriginalsLaterSaves internal/data/spool/list.go \
	'd.passed(cat.SaverFloor())' 'd.passed(cat.Floor)'
rule fork-sweeps-its-own TestAForkOfACrashedRunLeavesItItsLeftovers internal/data/spool/sweep.go \
	'return d.store == o.store && slices' 'return slices'
rule reset-sweeps-its-own TestACopyOfALiveRunDoesNotGetItsLaterSaves internal/data/spool/sweep.go \
	'&& !d.passed(a.Floor)' ''
rule full-disk-spares-a-fork TestAFullDiskGivesUpAForksCacheAndNotItsSave internal/data/spool/sweep.go \
	'case !in.settled(f.ID):' 'case false:'
rule token-is-in-the-fence TestAJobWhoseStoreIsResetUnderItCommitsNothingThere internal/store/catalog/protocol.go \
	'case c.Launch.Token != t.Launch:' 'case false:'
rule shard-is-of-its-launch TestAJobWhoseStoreIsResetUnderItCommitsNothingThere internal/run/commit/calls.go \
	'if call.Launch != first.Launch || c.Saver.Signs() && call.Launch != c.Saver.Launch {' 'if false {'
rule messages-are-checked TestOneBadReplyCannotChangeWhatARankRestores internal/store/group/message.go \
	'|| e.Checksum != checksum(path, e.Body)' ''
rule ancestors-may-be-dropped TestAReaderOfTheFirstReleaseCostsNoSave internal/data/spool/list.go \
	'|| o.store == s.store' ''
rule tied-tensors-are-compared TestTensorsThatDifferDoNotLoadIntoOneBuffer internal/data/place/tie.go \
	'bytes.Equal(got, want)' 'bytes.Equal(got, want) || true'
rule replicas-are-compared TestReplicasThatDifferAreNamed internal/run/commit/replicas.go \
	'first != sample' 'first != sample && false'
rule every-replica-is-sampled TestAmongManyReplicasEachIsStillCompared internal/data/pack/sample.go \
	'max(2, p.of*sampleBudget/total)' 'max(1, p.of*sampleBudget/total)'
rule vote-names-its-checkpoint TestARankThatLoadsAnotherCheckpointFailsTheRestore checkpoint/restore.go \
	'if v.Tried != row.ID {' 'if false {'
rule first-release-files-are-its-own TestAFileInTheFirstReleasesPlaceIsNotALaterLaunchs internal/data/spool/list.go \
	'return o.launch == saver.Launch' 'return o == origin{} || o.launch == saver.Launch'
rule skip-checks-the-floor TestNoSaveIsAbandonedInAnOlderCatalog internal/job/drain/lead.go \
	'd.Committer.Floor); err != nil' 'd.Committer.Floor); false'

# Matching saves.
rule repeat-has-no-place TestALoneRepeatIsNotTakenForTheNextSaveOfItsStep internal/job/drain/call.go \
	'if !s.doubtful {' 'if true {'
rule label-needs-equal-content TestARetryOnAllRanksCostsAtMostThatSave checkpoint/repeat.go \
	'w.ticket.Follows && w.digest.sameContent(w.earlier) &&' 'w.ticket.Follows &&'
rule confirm-only-the-last-call TestARetryOnAllRanksCostsAtMostThatSave internal/job/drain/notes.go \
	'e.state == lost || e.series.last.file != e.file' 'e.state == lost'
rule confirm-only-after-moving-on TestALoneRepeatCommits internal/job/drain/notes.go \
	'case !e.series.ended:' 'case false:'
rule visits-are-told-apart TestTwoVisitsToAStepAreNotMixed internal/run/commit/calls.go \
	'unsure && call.Pass != first.Pass' 'unsure && false'
rule equal-repeat-commits TestALoneRepeatCommits checkpoint/repeat.go \
	'&& w.earlierLabel.First > 0' '&& false'
rule last-call-is-offered-again TestAFinalSaveThatAllRanksRetryIsCommittedByClose internal/job/drain/series.go \
	'last.state == held && l.spooled' 'false'
rule salvage-renumbers TestSavesMadeBeforeTheRanksHearOfARetryAreKept internal/run/salvage/survey.go \
	'if ambiguous[h.Call] {' 'if true {'
rule left-out-save-heals TestARankThatLeftOutASaveCatchesUp internal/job/drain/series.go \
	'if heard.First > s.First {' 'if false {'
rule abandoned-is-final TestWaitDoesNotCallAbandonedWhatLandedAfterAll internal/job/drain/wait.go \
	'case e.state == lost && e.sent:' 'case false:'
rule landed-try-is-not-the-repeat TestARepeatIsNotServedByAnotherStateThatLanded internal/job/drain/call.go \
	'e.state == held || !e.varied' 'true'
rule landed-try-is-not-awaited TestARepeatIsNotServedByAnotherStateThatLanded internal/job/drain/wait.go \
	'e.varied && e.state != held &&' 'false &&'
rule repeat-keeps-its-pin TestARepeatThatAddsAPinIsKept internal/job/drain/call.go \
	'nil, e.ID, c.Keep' 'nil, e.ID, e.Keep'
rule endless-step-is-refused TestAJobThatKeepsSavingAnUnmatchedStepIsTold internal/job/drain/lead.go \
	'd.denials < tolerated' 'true'
rule late-repeat-is-not-awaited TestWaitEndsOnARepeatThatCameTooLate internal/job/drain/wait.go \
	'cmp.Or(l.hopeless(id), d.unshared(id))' 'l.hopeless(id)'
rule notes-come-before-a-skip TestARankThatCannotReadTheNotesKeepsItsSavesUntilItCan internal/job/drain/notes.go \
	'append(errs, err), !a.urgent' 'append(errs, err), true'
rule retry-keeps-its-pin TestARetryThatAddsAPinDoesNotCommitWithoutIt internal/job/drain/call.go \
	' && (!e.sent || e.pin == c.Pin)' ''
rule local-only-id-is-vacated TestAnIdThatIsLocalOnlyOnOneRankHoldsNobodyUp internal/job/drain/notes.go \
	'if n.Stalled > 0 {' 'if false {'
rule drain-renumbers TestDrainGoesByTheIdsThatAreInTheStore internal/run/salvage/survey.go \
	'storedCalls[call] = id' '_ = call'
rule restore-sees-local-only TestARestoreFindsTheSaveThatASalvageWould internal/job/drain/settle.go \
	'if !madeLocal {' 'if !madeLocal || true {'

# Keeping whole saves.
rule denied-is-not-a-bad-save TestJoinFailsAndKeepsASaveThatItCannotUpload internal/base/fault/class.go \
	'tier.ErrDenied, Blocked' 'tier.ErrDenied, BadSave'
rule unread-holding-fails-join TestJoinFailsAndKeepsASaveThatItCannotUpload internal/run/salvage/survey.go \
	'!= fault.BadSave && cat.Pending(f.ID)' '!= fault.BadSave && false'
rule salvage-is-patient TestSalvageOutlastsABriefFault internal/run/salvage/salvage.go \
	'wait.Patiently' 'wait.Briefly'
rule every-holder-is-tried TestSalvage internal/run/salvage/salvage.go \
	'sources[1:]' 'nil'
rule stop-keeps-what-must-be-kept TestAStopKeepsNoLessThanACrash internal/run/order/order.go \
	'return !s.Keep && s.ID != target' 'return s.ID != target'
rule skip-spares-local-only TestAFailedSaveDoesNotTakeALocalOnlyOneWithIt internal/job/drain/loss.go \
	'&& !o.covers(e) {' '&& false {'
rule write-is-retried TestASpoolThatCannotBeReadForAWhileCostsNoSave checkpoint/write.go \
	'waited < wait.Briefly' 'waited < 0'
rule unreadable-pin-is-kept TestAFileThatStaysUnreadableGivesWayToALaterSave internal/job/drain/upload.go \
	'!e.Keep &&' ''
rule cancelled-save-drops-nothing TestACancelledSaveDropsNoWaitingOne internal/job/drain/room.go \
	'if ctx.Err() != nil {' 'if false {'
rule discard-spares-a-live-job TestDiscardStopsALiveJobOnlyByForce internal/store/catalog/protocol.go \
	'c.Phase == Running && !force' 'false'
rule reread-is-not-cached TestDamageIsReadThreeTimes internal/format/reader.go \
	'r.tail = nil' '_ = r.tail'
rule each-chunk-has-its-reads TestEachChunkHasItsOwnReads internal/data/fetch/copies.go \
	'span = span[:1]' '_ = span'
rule size-is-listed-again TestAWrongSizeInAListingCostsNoSave internal/format/reader.go \
	$'\t\tsize = 0\n' ''
rule catalog-is-read-again TestABadReplyIsNotALostCatalog internal/store/catalog/read.go \
	'}, fault.ErrLostCatalog)' '}, fault.ErrBusy)'
rule upload-confirms-lenders TestWhatALostLenderHeldIsUploadedAgain internal/data/upload/borrow.go \
	'l.present = err == nil' 'l.present = true'
rule commit-confirms-lenders TestASaveWhoseLenderGoesBeforeItCommitsIsAbandoned internal/run/commit/lenders.go \
	'listed[rank] != size' 'listed[rank] != size && false'

# A catalog from a later version, and a full or broken store.
rule unknown-fields-survive TestUnknownCatalogFieldsSurvive internal/store/catalog/codec.go \
	'err == nil && c.storedBody != nil' 'false'
rule unknown-policy-is-not-applied TestUnknownPolicyIsNotApplied internal/store/catalog/newer.go \
	'unmarshalStrictly(stored, &policy)' 'json.Unmarshal(stored, &policy)'
rule unknown-policy-mid-prune TestUnknownPolicyArrivesDuringAPrune internal/run/upkeep/prune.go \
	'stored && c.CheckPolicy() != nil' 'false'
rule unknown-tier-stays TestMoveToAnUnknownTierIsLeftAlone internal/run/upkeep/tiers.go \
	'slices.ContainsFunc(needs[id].Users, inUnknownTier)' 'false'
rule write-feature-stops-swaps TestWriteFeatureStopsEveryWriter internal/store/catalog/store.go \
	'c.CheckWritable(); err != nil' 'c.CheckWritable(); false'
rule write-feature-stops-collection TestWriteFeatureStopsEveryWriter internal/run/upkeep/prune.go \
	'cat.CheckWritable(); err != nil' 'cat.CheckWritable(); false'
rule write-feature-stops-repair TestWriteFeatureStopsEveryWriter internal/run/upkeep/repair.go \
	'old.CheckWritable(); err != nil' 'old.CheckWritable(); false'
rule read-feature-stops-readers TestReadFeatureStopsReaders internal/store/catalog/newer.go \
	'len(f.ReadFeatures) == 0' 'true'
rule huge-record TestHugeCatalogIsRefusedUnreadAndRepaired internal/driver/dirstore/load.go \
	'size > limit.Record {' 'false {'
package=./tier/azure rule huge-blob TestHugeRecordIsRefusedUnread tier/azure/record.go \
	'size > limit.Record {' 'false {'
rule reserve-is-spent TestFullStoreCanBeJoinedAndPruned internal/driver/dirstore/reserve.go \
	'err := write(); !errors.Is(err, tier.ErrNoSpace)' 'err := write(); true'
rule full-store-makes-room TestFullStoreWithoutAReserveGivesUpWhatIsNotNeeded internal/run/upkeep/room.go \
	'roomErr := makeRoom(ctx, store)' 'var roomErr error'
rule live-messages-stay TestFullStoreLosesNothingThatIsNeeded internal/run/upkeep/room.go \
	'cat.Phase != catalog.Closed' 'false'
package=./internal/driver/dirstore rule loser-of-a-race TestCreateLosesARaceOnAVolumeWithoutFileIDs internal/driver/dirstore/create.go \
	's.fs.SameFile(temp, path)' 'true'

# Waiting for what cannot come.
rule panic-ends-the-write TestAPanicInTheStateFailsOnlyThatSave checkpoint/save.go \
	'j.finish(w, errPanicked)' 'close(w.done)'
rule closed-rank-says-so TestNobodyWaitsForARankThatHasClosed checkpoint/close.go \
	'j.drainer.Leave(ctx)' ''
rule denied-save-is-not-awaited TestCloseDoesNotWaitForASaveThatWasDenied internal/job/drain/wait.go \
	$'return nil\n\t\t}\n\t\treturn l.hopeless(id)' $'return nil\n\t\t}\n\t\treturn nil'
rule awaited-failure-is-given-up TestNobodyWaitsForASaveThatFailedOnAnotherRank internal/job/drain/notes.go \
	'l.last != nil && l.awaited.overdue(l.last.ID.Seq)' 'false'
rule unmatched-is-not-awaited TestWaitDoesNotHangOnCallsThatCannotBeMatched internal/job/drain/notes.go \
	'l.awaited.overdue(seq) &&' 'false &&'
rule hung-device-is-left TestAHungDeviceHoldsNoCallPastItsDeadline checkpoint/close.go \
	'<-time.After(partingTime)' '<-time.After(time.Hour)'
rule cancelled-save-reads-nothing TestACancelledSaveDoesNotReadTheDevice checkpoint/repeat.go \
	'if state.InMemory() {' 'if true {'
rule stop-ends-join TestAStopEndsAJoinThatIsWaiting checkpoint/stop.go \
	'pace.LeastTime(j.cfg.World))) == nil' 'pace.LeastTime(j.cfg.World), time.Hour)) == nil'
rule stop-expires TestAStopWithAFrozenRankEndsInTimeAndUploadsTheRest internal/job/drain/rush.go \
	'l.overdue = why' '_ = why'
rule stop-uploads-alone TestAStopWithAFrozenRankEndsInTimeAndUploadsTheRest internal/job/pace/evacuate.go \
	'ledger.GoAlone()' ''
rule immutable-is-not-passing TestAnImmutableStoreFailsJoinAtOnce internal/base/fault/class.go \
	'tier.ErrProtected, Blocked' 'tier.ErrProtected, Passing'

((tried > 0)) || problem "no mutant is called$chosen"
exit $((failed > 0))
