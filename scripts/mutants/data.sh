# The mutants of internal/data, internal/format and internal/store/object. scripts/mutate.sh reads this file.

# A message replaces the one that is there, so a second process can take a seat.
mutate create-only-messages internal/store/object/object.go \
	'if err := store.Create(ctx, name, tier.Bytes(data)); !errors.Is(err, tier.ErrExists) {' \
	'_ = store.Remove(ctx, name); if err := store.Create(ctx, name, tier.Bytes(data)); !errors.Is(err, tier.ErrExists) {' \
	'deleted group/.*still needed|which process has the seat'

# A copy of a store salvages what its original went on to save.
mutate copy-salvages-the-future internal/data/spool/leftovers.go \
	'!d.passed(job.Floor)' \
	'true' \
	"not of its store's line|had gone on committing|no sound copy of it could be read"

mutate one-bad-reply internal/store/object/reread.go \
	'return Confirm(read, fault.ErrCorrupt, tier.ErrNotFound)' \
	'_, _ = fault.ErrCorrupt, tier.ErrNotFound; return read()' \
	'marked the sound|nothing is corrupt|fails its checksum|was not salvaged|was abandoned by its own job'

rule error-is-not-damage TestABrokenTransferIsNotCorruption internal/store/object/damage.go \
	'case errors.Is(err, fault.ErrCorrupt):' 'case err != nil || errors.Is(err, fault.ErrCorrupt):'
rule chunks-are-verified TestEveryBitOfAStoredCheckpointIsChecked internal/format/table.go \
	'if Checksum(plain) != c.Sum {' 'if false {'
rule spool-is-synced TestPowerLossLeavesTheOldCheckpointOrTheNew internal/data/spool/write.go \
	'return f.Sync()' 'return nil'
rule spool-name-is-synced TestPowerLossLeavesTheOldCheckpointOrTheNew internal/data/spool/write.go \
	'return o.fs.SyncDir(o.dirPath(o.own))' 'return nil'
rule spool-serves-its-launch TestForksThatTakeTurnsKeepTheirOwnSaves internal/data/spool/owner.go \
	'origin{cat.Launch.Token, s.store}' 'origin{}'
rule copy-stays-behind TestACopyThatHasCaughtUpDoesNotGetTheOriginalsLaterSaves internal/data/spool/leftovers.go \
	'd.passed(job.Floor)' 'd.passed(cat.Floor)'
rule fork-sweeps-its-own TestAForkOfACrashedRunLeavesItItsLeftovers internal/data/spool/sweep.go \
	'return d.store == s.store && slices' 'return slices'
rule reset-sweeps-its-own TestACopyOfALiveRunDoesNotGetItsLaterSaves internal/data/spool/sweep.go \
	'&& !d.passed(a.Floor)' ''
rule full-disk-spares-a-fork TestAFullDiskGivesUpAForksCacheAndNotItsSave internal/data/spool/sweep.go \
	'case !in.settled(f.ID):' 'case false:'
rule ancestors-may-be-dropped TestAReaderOfTheFirstReleaseCostsNoSave internal/data/spool/leftovers.go \
	'|| o.store == s.store' ''
rule tied-tensors-are-compared TestTensorsThatDifferDoNotLoadIntoOneBuffer internal/data/place/tie.go \
	'bytes.Equal(got, want)' 'bytes.Equal(got, want) || true'
rule every-replica-is-sampled TestAmongManyReplicasEachIsStillCompared internal/data/pack/sample.go \
	'max(2, p.of*sampleBudget/total)' 'max(1, p.of*sampleBudget/total)'
rule first-release-files-are-its-own TestAFileInTheFirstReleasesPlaceIsNotALaterLaunchs internal/data/spool/leftovers.go \
	'return o.launch == t.Token' 'return o == origin{} || o.launch == t.Token'
rule reread-is-not-cached TestDamageIsReadThreeTimes internal/store/object/shard.go \
	'r.tail = nil' '_ = r.tail'
rule each-chunk-has-its-reads TestEachChunkHasItsOwnReads internal/data/fetch/source_store.go \
	'span = span[:1]' '_ = span'
rule size-is-listed-again TestAWrongSizeInAListingCostsNoSave internal/store/object/stored.go \
	$'\t\tsize = 0\n' ''
rule upload-confirms-lenders TestWhatALostLenderHeldIsUploadedAgain internal/data/upload/borrow.go \
	'l.confirmed = err == nil' 'l.confirmed = true'

package=./internal/data/fetch rule sink-error-is-not-damage TestAnErrorOfTheCallersEndsTheReadAndIsNotDamage internal/data/fetch/sink.go \
	'return sinkError{err}' 'return err'
package=./internal/data/fetch rule every-source-is-verified TestASourceInTheListIsAskedBeforeTheStore internal/data/fetch/sink.go \
	'err := c.Verify(plain); err != nil' 'err := c.Verify(plain); false'

# Fast resume and peers.
rule leftover-outlasts-a-full-disk TestAFullDiskNeverCostsTheResumedSave internal/data/spool/sweep.go \
	'return Needed // this job is salvaging' 'return Cached // this job is salvaging'
rule copies-are-leftovers TestASaveSurvivesTheLossOfAnyNodeWithNothingUploaded internal/data/spool/leftovers.go \
	'f.kind.isWhole()' 'f.kind == whole'
rule copy-is-verified TestACopyIsVerifiedBeforeItCounts internal/data/spool/feed.go \
	'c.Verify(buf[:c.Plain]); err != nil' 'c.Verify(buf[:c.Plain]); err != nil && false'
rule one-download-a-job TestEachByteLeavesTheStoreOnce internal/data/fetch/source_relay.go \
	'!elsewhere || len(shared) == 0' '!elsewhere || true'
rule relay-serves-only-the-latest TestAMemberReachesOnlyTheShardsOfItsRun internal/job/session/peers.go \
	'latest == nil || latest.ID != id' 'latest == nil'
package=./internal/data/peer rule strangers-are-turned-away TestAClientThatHasNoSeatGetsNothing internal/data/peer/tls.go \
	'return seated' 'return seated || true'
package=./internal/data/peer rule impostors-are-not-asked TestARankTalksOnlyToTheKeyInTheSeat internal/data/peer/tls.go \
	'return key == members[rank].Key' 'return true'

rule borrowed-nan TestNaNIsSeenInWhatIsBorrowedSalvagedCopiedOrRepaired internal/data/upload/scan.go \
	'if !hasNaN[format.HashName(parts[i].Name)] {' 'if hasNaN != nil {'
rule borrowed-as-another-type TestBytesThatAreBorrowedAsAnotherTypeAreScanned internal/data/upload/borrow.go \
	'match.cleanAs != feed.DTypes[c.Part]' 'match.cleanAs == ""'
rule clean-is-not-read-again TestWhatIsKnownToHaveNoNaNIsNotReadAgain internal/data/upload/borrow.go \
	'match.cleanAs != feed.DTypes[c.Part]' 'true'
rule torn-tensor TestCheckBorrowedFindsATensorThatChangesDuringItsSave internal/data/pack/borrowed.go \
	'f.Chunks[i].Sum == was.Sum' 'i >= 0'
rule scalars-are-compared TestAForgottenPerRankTagIsRefused shard/walk_values.go \
	'v.Compare = true' ''
package=./shard rule replaced-slice TestAStateThatIsKeptNoticesReplacedMemory shard/of.go \
	'if slices.Equal(before, now) {' 'if len(before) == len(now) {'
package=./shard rule tied-objects TestObjectsThatAreOneOnlyAtTheRestoreAreAMismatch shard/tie.go \
	'!bytes.Equal(had, data)' 'had == nil'
rule scalars-are-not-borrowed TestACursorMayMoveWhileASaveBorrowsTheTensors internal/data/pack/pack.go \
	'shard.Mem(slices.Clone(mem))' 'shard.Mem(mem)'

# Cleaning a spool, and side files.
rule undrained-saves-stay TestOtherRunsCachesGiveWayAndTheirUndrainedSavesDoNot internal/data/spool/spare.go \
	'return slices.Contains(d.spares, f)' 'return true'
package=./internal/data/spool rule floors-do-not-make-spares TestAFileThatWaitsUnderAHigherIDIsNotSpare internal/data/spool/spare.go \
	'return slices.Contains(d.spares, f)' 'return d.settled(f.ID)'
package=./internal/data/spool rule reused-files-stay TestAnOldFileThatASaveHasJustTakenIsNotCleaned internal/data/spool/spare.go \
	'd.idle && ' ''
package=./shard/safetensors rule side-files-stay-inside TestNoSideFileLeadsOutsideTheDirectory shard/safetensors/model.go \
	'err := checkSidePath(name); err != nil' 'err := checkSidePath(name); false'

# A save takes the blank while zeros are still on their way to it.
package=./internal/data/spool rule blank-taken-during-a-write TestZerosOnTheirWayToTheBlankNeverLandInASave internal/data/spool/owner.go \
	'blankTurn: make(chan struct{}, 1)' \
	'blankTurn: make(chan struct{}, 2)'
