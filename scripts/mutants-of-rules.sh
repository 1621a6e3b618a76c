# shellcheck shell=bash
# The rules beyond the commit's own checks, each with the directed test that must
# fail without it. scripts/mutate.sh reads this file.
#
# rule NAME TEST FILE OLD NEW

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
rule stale-catalog TestALostCatalogStopsJoinUntilItIsRepaired internal/catalog/store.go \
	'if err == nil && newest > c.Generation { //' 'if false { //'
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
	'World: worlds[id],' 'World: len(seats),'
rule rollback-raises-the-floor TestRollbackHolds internal/catalog/protocol.go \
	'errors.Join(c.Start(c.Term()), c.Close(c.Term()))' 'errors.Join(c.Close(c.Term()))'
rule one-save-in-flight TestARankUploadsNothingUntilTheSaveBeforeIsSettled internal/drain/ledger.go \
	'{ return e.state != lost })' '{ return e.state != lost && !e.stored })'
rule abandon-only-the-next TestALostSaveIsAbandonedOnlyWhenItIsNext internal/drain/drainer.go \
	'd.Group.ReportLoss(ctx, reported.ID.Seq, through.Seq)' 'd.Group.ReportLoss(ctx, reported.ID.Seq, through.Seq+1)'
rule drop-alike TestTrainingGoesOnThroughAnOutage internal/drain/room.go \
	'bits.TrailingZeros64(e.ordinal) < bits.TrailingZeros64(waiting.ordinal)' 'bits.Len64(e.ordinal) < 0'
rule milestones-stay TestTrainingGoesOnThroughAnOutage internal/drain/room.go \
	' || e.Keep' ''
rule commit-deadline TestAMissedCommitDeadlineFailsTheNextSave internal/drain/report.go \
	'time.Since(l.waiting) > patience' 'false'
rule damage-is-not-borrowed TestADamagedSharedChunkIsNotBorrowedAgain internal/catalog/protocol.go \
	'if !slices.Contains(c.Tainted, holder) {' 'if false {'
rule spool-is-synced TestPowerLossLeavesTheOldCheckpointOrTheNew internal/spool/write.go \
	'return f.Sync()' 'return nil'
rule spool-name-is-synced TestPowerLossLeavesTheOldCheckpointOrTheNew internal/spool/write.go \
	'err = s.fs.SyncDir(s.dir)' 'err = nil'
