# The mutants of internal/store/catalog and internal/store/group. scripts/mutate.sh reads this file.

mutate generation internal/store/catalog/protocol.go \
	$'if err := c.Check(t); err != nil {\n\t\treturn false, err' \
	$'if err := c.Check(t); false {\n\t\treturn false, err' \
	'of the fenced generation'

mutate floor internal/store/catalog/protocol.go \
	'if !c.Pending(id) {' \
	'if false {' \
	'lowered the floor|which was settled|its row .* makes no sense'

mutate base-is-listed internal/store/catalog/protocol.go \
	'base == nil || !base.Restorable() {' \
	'base != nil && !base.Restorable() {' \
	'was not listed as good'

rule error-is-not-empty TestAnErrorIsNeverAFreshRun internal/store/catalog/load.go \
	'if !errors.Is(err, tier.ErrNotFound) {' 'if err != nil && !errors.Is(err, tier.ErrNotFound) { return record{catalog: &Catalog{}}, nil } else if err == nil {'
rule run-is-in-the-fence TestAJobOfADeletedRunCannotTouchItsSuccessor internal/store/catalog/protocol.go \
	'case c.Run != t.Run:' 'case false:'
rule lost-catalog TestALostCatalogStopsJoinUntilItIsRepaired internal/store/catalog/load.go \
	'err != nil || len(runs) == 0 {' 'err != nil || len(runs) >= 0 {'
rule stale-catalog TestALostCatalogStopsJoinUntilItIsRepaired internal/store/catalog/stale.go \
	'err != nil || reached.check(c) == nil' 'true'
rule floor-never-falls TestAnOlderCatalogStopsALiveJob internal/store/catalog/protocol.go \
	'c.Run == run && !c.Settled(floor)' 'false'
rule copies-go-before-own TestCopiesFromABackupGoBeforeTheRunsLaterCheckpoints internal/store/catalog/origin.go \
	'ok && id.After(above)' 'ok && id.After(above) && c.Rows[i].Origin != ""'
rule rollback-raises-the-floor TestRollbackHolds internal/store/catalog/protocol.go \
	'err := c.Start(c.Term()); err != nil' 'err := c.Check(c.Term()); err != nil'
rule damage-is-not-borrowed TestADamagedSharedChunkIsNotBorrowedAgain internal/store/catalog/protocol.go \
	'if !slices.Contains(c.Tainted, foundIn) {' 'if false {'
rule token-is-in-the-fence TestAJobWhoseStoreIsResetUnderItCommitsNothingThere internal/store/catalog/protocol.go \
	'case c.Launch.Token != t.Token:' 'case false:'
rule messages-are-checked TestOneBadReplyCannotChangeWhatARankRestores internal/store/group/message.go \
	'|| e.Checksum != checksum(path, e.Body)' ''
rule discard-spares-a-live-job TestAJobOfTheFirstReleaseIsNotCalledDead internal/store/catalog/protocol.go \
	'err != nil && c.Phase == Running' 'err != nil && false'
rule catalog-is-read-again TestABadReplyIsNotALostCatalog internal/store/catalog/load.go \
	'}, fault.ErrLostCatalog)' '}, fault.ErrBusy)'
rule unknown-fields-survive TestUnknownCatalogFieldsSurvive internal/store/catalog/codec.go \
	'err == nil && c.storedBody != nil' 'false'
rule unknown-policy-is-not-applied TestUnknownPolicyIsNotApplied internal/store/catalog/codec.go \
	'unmarshalStrictly(stored, &policy)' 'json.Unmarshal(stored, &policy)'
rule write-feature-stops-swaps TestWriteFeatureStopsEveryWriter internal/store/catalog/update.go \
	'c.CheckWritable(); err != nil' 'c.CheckWritable(); false'
rule read-feature-stops-readers TestReadFeatureStopsReaders internal/store/catalog/newer.go \
	'len(f.ReadFeatures) == 0' 'true'

package=./internal/store/catalog rule abandoning-never-lowers-the-floor TestProtocol internal/store/catalog/protocol.go \
	'if !c.Settled(id) {' 'if true {'
package=./internal/store/catalog rule abandoned-saves-are-not-spared TestProtocol internal/store/catalog/protocol.go \
	'return !c.Pending(id) })' 'return false })'
package=./internal/store/catalog rule late-move-results-are-ignored TestProtocol internal/store/catalog/protocol.go \
	' || !was.Moved.Equal(row.Moved)' ''

# Fast resume.
rule pending-launches-are-remembered TestACrashBeforeTheResumedSaveCommitsFindsItAgain internal/store/catalog/protocol.go \
	' && c.Ancestors[0].Generation < c.SalvageFloor().Generation' ''
mutate every-pending-launch-is-salvaged internal/store/catalog/lineage.go \
	'return a.Generation < oldest }' \
	'return a.Generation != oldest }' \
	'was not salvaged'

package=./internal/store/catalog rule replaced-job-rolls-back TestProtocol internal/store/catalog/protocol.go \
	$'if err := c.Check(t); err != nil {\n\t\treturn err\n\t}\n\tif err := c.Rollback' 'if err := c.Rollback'
rule rollback-rejects TestSimRollbacks internal/store/catalog/protocol.go \
	'if err := c.Rollback(rollback, id); err != nil {' 'if _, err := c.requireRow(id); err != nil {'
rule other-run TestARunOfAnotherNameIsRefused internal/store/catalog/catalog.go \
	'name == c.Name ||' 'true ||'

# Copies by file tools, backups and deletion.
rule strays-are-refused TestASecondCopyIsNeverAnsweredByTheFirst internal/store/catalog/stray.go \
	'return !c.supersedes(s) }' 'return false }'
rule forks-beside-a-job TestAForkMadeBesideAJobIsNotTakenForItsFuture internal/store/catalog/lineage.go \
	' || a.wentOnWithout(b) || b.wentOnWithout(a)' ''
rule short-copies-keep-all TestACopyThatWasCutShortCostsNoCheckpoint internal/store/catalog/protocol.go \
	'+len(missing) > 0' ' > 0'
rule short-shards-are-seen TestACopyThatWasCutShortCostsNoCheckpoint internal/store/catalog/adopt.go \
	'}) == r.Stored' '}) >= 0'
rule undone-rows-stay-rejected TestASecondCopyKeepsWhatWasMarkedInTheFirst internal/store/catalog/protocol.go \
	' || c.undid(c.Origin(&row))' ''
rule new-head-comes-first TestChoosingAmongCatalogsCanBeInterruptedAnywhere internal/store/catalog/adopt.go \
	'swaps, _, _ :=' '_ = clearRecordDir(ctx, store, s.version); swaps, _, _ :='
rule backups-follow-rollbacks TestABackupFollowsARollbackAndMovedMarks internal/store/catalog/protocol.go \
	'c.Row(id).Rejected = true' '_ = id'
rule marked-runs-stay TestAMarkedRunIsNotDeletedUnasked internal/store/catalog/protocol.go \
	'err != nil && !evenMarked' 'err != nil && false'
rule live-runs-stay TestAJobThatJoinsJustBeforeADeleteStopsIt internal/store/catalog/protocol.go \
	'c.Busy() && !how.Force && how.Dead != c.Term()' 'false'

# A catalog whose rows are known is believed without its checksum.
package=./internal/store/catalog rule memo-skips-the-checksum TestAMemoDoesNotVouchForAChecksum internal/store/catalog/codec.go \
	' && string(data[:start]) == fmt.Sprintf(envelopeStart, checksum(body))' \
	''
