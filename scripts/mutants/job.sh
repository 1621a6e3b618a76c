# The mutants of internal/job. scripts/mutate.sh reads this file.

mutate ranks-catch-up internal/job/ledger/renumber.go \
	'if len(l.heard) == 0 {' \
	'if true {' \
	'did not heal'

mutate salvage-fails-join internal/job/join/join.go \
	'return Joined{}, unsalvaged(ctx, salvager.Group, err)' \
	'return joined, context.Cause(ctx)' \
	'was not salvaged'

mutate unreadable-is-not-bad internal/job/ledger/upload.go \
	'case fault.Classify(r.Err) == fault.BadSave:' \
	'case fault.Classify(r.Err) == fault.BadSave || r.Unreadable:' \
	'was abandoned by its own job'

mutate pacing-outlasts-denial internal/job/pace/pace.go \
	'g.Patience = wait.Forever' \
	'g.Patience = 1' \
	'Due still fails'

rule all-damaged-is-not-fresh TestWhenAllAreDamagedItIsNeverAFreshRun internal/job/session/restore.go \
	'len(cat.Rows) == 0 && last == nil' 'cat.Latest() == nil'
rule any-error-fails-all TestAMismatchNeverFallsBack internal/job/session/restore.go \
	'if v.Failure != nil {' 'if false {'
rule thawing-is-awaited TestARestoreNeverPassesOverTheArchiveInSilence internal/job/session/restore.go \
	'newest != nil && newest.Rehydrating' 'false'
rule commit-not-floor TestCloseSucceedsOnTheCommitAndNotOnTheFloor internal/job/ledger/ledger.go \
	'case l.cat.Committed(e.ID):' 'case true:'
rule seat-launch-id TestASeatIsOnlyForItsOwnLaunch internal/job/join/follow.go \
	' && cat.Launch.ID == m.LaunchID' ''
rule seat-world TestASeatIsOnlyForItsOwnLaunch internal/job/join/follow.go \
	' && cat.Launch.World == m.World' ''
rule seat-names-its-process TestOfTwoProcessesWithOneRankOnlyOneJoins internal/job/join/follow.go \
	'seat := m.seat(arrival, cat)' 'seat := m.seat(arrival, cat); seat.Process = [16]byte{1}'
rule one-save-in-flight TestARankUploadsNothingUntilTheSaveBeforeIsSettled internal/job/ledger/ledger.go \
	'{ return e.state != lost })' '{ return e.state != lost && !e.stored })'
rule abandon-only-the-next TestALostSaveIsAbandonedOnlyWhenItIsNext internal/job/ledger/loss.go \
	'o.Through = max(o.Through, e.ID.Seq)' 'o.Through = max(o.Through, e.ID.Seq+1)'
rule commit-deadline TestAMissedCommitDeadlineFailsTheNextSave internal/job/ledger/report.go \
	'!l.reached(l.lateAt()) &&' ''
rule other-state-is-no-repeat TestWaitDoesNotHangOnCallsThatCannotBeMatched internal/job/session/repeat.go \
	'case c.digest.fingerprint != c.previousDigest.fingerprint:' 'case false:'
rule copy-is-from-before TestACopyOfALiveRunDoesNotGetItsLaterSaves internal/job/drain/follow.go \
	'if !cat.Floor' 'if true || !cat.Floor'
rule vote-names-its-checkpoint TestARankThatLoadsAnotherCheckpointFailsTheRestore internal/job/session/restore.go \
	'if v.Tried != row.ID {' 'if false {'
rule skip-checks-the-floor TestNoSaveIsAbandonedInAnOlderCatalog internal/job/drain/lead.go \
	'w.cat.Floor); err != nil' 'w.cat.Floor); false'
rule repeat-has-no-place TestALoneRepeatIsNotTakenForTheNextSaveOfItsStep internal/job/ledger/call.go \
	'if !s.doubtful {' 'if true {'
rule label-needs-equal-content TestARetryOnAllRanksCostsAtMostThatSave internal/job/session/repeat.go \
	'c.ticket.Follows && c.digest.sameContent(c.previousDigest) &&' 'c.ticket.Follows &&'
rule confirm-only-the-last-call TestARetryOnAllRanksCostsAtMostThatSave internal/job/ledger/notes.go \
	'e.state == lost || e.series.last.file != e.file' 'e.state == lost'
rule confirm-only-after-moving-on TestALoneRepeatCommits internal/job/ledger/notes.go \
	'case !e.series.ended:' 'case false:'
rule equal-repeat-commits TestALoneRepeatCommits internal/job/session/repeat.go \
	'&& c.previousStamp.First > 0' '&& false'
rule last-call-is-offered-again TestAFinalSaveThatAllRanksRetryIsCommittedByClose internal/job/ledger/renumber.go \
	'last.state == held && !l.cfg.NoSpool' 'false'
rule left-out-save-heals TestARankThatLeftOutASaveCatchesUp internal/job/ledger/renumber.go \
	'if heard.First > s.First {' 'if false {'
rule abandoned-is-final TestWaitDoesNotCallAbandonedWhatLandedAfterAll internal/job/ledger/outcome.go \
	'case e.sent:' 'case false:'
rule landed-try-is-not-the-repeat TestARepeatIsNotServedByAnotherStateThatLanded internal/job/ledger/call.go \
	'e.state == held || !e.varied' 'true'
rule landed-try-is-not-awaited TestARepeatIsNotServedByAnotherStateThatLanded internal/job/ledger/outcome.go \
	'l.last.varied && l.last.state != held &&' 'false &&'
rule repeat-keeps-its-pin TestARepeatThatAddsAPinIsKept internal/job/ledger/call.go \
	'nil, e.ID, c.MustCommit' 'nil, e.ID, e.MustCommit'
rule endless-step-is-refused TestAJobThatKeepsSavingAnUnmatchedStepIsTold internal/job/drain/lead.go \
	'r.unconfirmed < tolerated' 'true'
rule late-repeat-is-not-awaited TestWaitEndsOnARepeatThatCameTooLate internal/job/ledger/outcome.go \
	'l.checkCanCommit(id), l.checkShared(id),' 'l.checkCanCommit(id),'
rule notes-come-before-a-skip TestARankThatCannotReadTheNotesKeepsItsSavesUntilItCan internal/job/drain/exchange.go \
	'err == nil || !agenda.Urgent' 'true'
rule retry-keeps-its-pin TestARetryThatAddsAPinDoesNotCommitWithoutIt internal/job/ledger/call.go \
	' && (!e.sent || e.pin == c.Pin)' ''
rule local-only-id-is-vacated TestAnIdThatIsLocalOnlyOnOneRankHoldsNobodyUp internal/job/ledger/notes.go \
	'if n.Stalled > 0 {' 'if false {'
rule restore-sees-local-only TestARestoreFindsTheSaveThatASalvageWould internal/job/drain/wait.go \
	'if !everMade {' 'if !everMade || true {'
rule skip-spares-local-only TestAFailedSaveDoesNotTakeALocalOnlyOneWithIt internal/job/ledger/loss.go \
	'&& !o.Covers(e.Save) {' '&& false {'
rule write-is-retried TestASpoolThatCannotBeReadForAWhileCostsNoSave internal/job/drain/spool.go \
	'waited < wait.Briefly' 'waited < 0'
rule unreadable-pin-is-kept TestAFileThatStaysUnreadableGivesWayToALaterSave internal/job/ledger/upload.go \
	'!e.MustCommit &&' ''
rule cancelled-save-drops-nothing TestACancelledSaveDropsNoWaitingOne internal/job/drain/spool.go \
	'if ctx.Err() != nil {' 'if false {'
rule panic-ends-the-write TestAPanicInTheStateFailsOnlyThatSave internal/job/session/save.go \
	's.finish(c, errPanicked)' 'close(c.done)'
rule closed-rank-says-so TestNobodyWaitsForARankThatHasClosed internal/job/session/close.go \
	$'\ts.depart(death)' '_ = death'
rule denied-save-is-not-awaited TestCloseDoesNotWaitForASaveThatWasDenied internal/job/ledger/outcome.go \
	'reason = l.checkCanCommit(l.lastForStore.ID)' ''
rule awaited-failure-is-given-up TestNobodyWaitsForASaveThatFailedOnAnotherRank internal/job/ledger/notes.go \
	'l.last != nil && l.overdue(l.awaited, l.last.ID.Seq)' 'false'
rule unmatched-is-not-awaited TestWaitDoesNotHangOnCallsThatCannotBeMatched internal/job/ledger/notes.go \
	'l.overdue(l.awaited, c.Seq) &&' 'false &&'
rule hung-device-is-left TestAHungDeviceHoldsNoCallPastItsDeadline internal/job/session/close.go \
	'ctx, PartingTime, s.Halt' 'ctx, time.Hour, s.Halt'
rule cancelled-save-reads-nothing TestACancelledSaveDoesNotReadTheDevice internal/job/session/repeat.go \
	'if c.state.InMemory() {' 'if true {'
rule stop-ends-join TestAStopEndsAJoinThatIsWaiting checkpoint/stop.go \
	'pace.LeastTime(j.cfg.World))) == nil' 'pace.LeastTime(j.cfg.World), time.Hour)) == nil'
rule stop-expires TestAStopWithAFrozenRankEndsInTimeAndUploadsTheRest internal/job/ledger/stop.go \
	'l.now.Add(left)' 'time.Time{}'
rule stop-uploads-alone TestAStopWithAFrozenRankEndsInTimeAndUploadsTheRest internal/job/ledger/stop.go \
	'l.now.Add(left/3)' 'time.Time{}'
package=./internal/job/ledger rule time-wakes-waiters TestTables internal/job/ledger/clock.go \
	'consider(e.lossIsFinalAt(), l.unsharedAt(e))' 'consider(l.unsharedAt(e))'
package=./internal/job/pace rule departure-answers-due TestARankThatHasClosedHoldsUpOnlyWhatItDidNotAnswer internal/job/pace/pace.go \
	'p.Answers < departed.Answers' 'true'
package=./internal/job/pace rule failed-round-looks-for-departures TestARoundThatFailsAsRank0ClosesFailsNoAnswerThatItGave internal/job/pace/pace.go \
	'roundErr != nil && !departed' '_ = departed; roundErr != nil'
package=./internal/job/pace rule departure-may-come-late TestADepartureMayArriveAfterTheRoundThatItFailed internal/job/pace/pace.go \
	'sparePolls := 2' 'sparePolls := 0'

# Fast resume and peers.
mutate own-saves-wait-for-the-salvage internal/job/ledger/ledger.go \
	'	if l.cat.Salvaging() {
		return nil' \
	'	if false {
		return nil' \
	'the whole (pinned|milestone) save|the whole .*save .* was not salvaged'
mutate protected-means-copied internal/job/protect/copy.go \
	'return slices.ContainsFunc(copies,' \
	'return true || slices.ContainsFunc(copies,' \
	'was not salvaged'
rule protected-save-stays TestTheProtectedSaveStaysUntilANewerOneIsWhole internal/job/ledger/protection.go \
	'return ok && l.Keeps(o)' 'return ok && l.Keeps(o) && false'
rule protected-copy-stays TestTheProtectedSaveStaysUntilANewerOneIsWhole internal/job/protect/copy.go \
	'return h.id(o) == f.ID }):' 'return false }):'
rule copy-waits-for-the-fence-check TestAReplacedJobKeepsTheCopiesThatItsSuccessorFound internal/job/protect/tree.go \
	'if now.Protected != was.Protected {' 'if false {'
rule pins-are-copied TestAPinnedSaveIsCopiedEvenIfItIsNotTheNewest internal/job/ledger/protection.go \
	'Next || o.MustCommit' 'Next'
rule offers-name-their-call TestShardsOfDifferentCallsAreNotProtected internal/job/ledger/protection.go \
	'Step: e.series.Step, ' ''
rule bad-shard-is-shunned TestACorruptShardDoesNotKeepLaterSavesUnprotected internal/job/protect/copy.go \
	'!shunned || o == last(h.offered)' '!shunned || true'
rule close-waits-for-the-salvage TestCloseWaitsForTheSaveThatTheJobResumedFrom internal/job/ledger/outcome.go \
	'case l.cat.Salvaging():' 'case false:'
rule resumed-job-must-restore TestAJobResumesBeforeAnythingIsUploaded internal/job/session/session.go \
	' && joined.Resumption == nil}' '}'
rule failed-resume-is-not-fresh TestAFailedResumeIsNeverAFreshRun internal/job/session/resume.go \
	'err == nil && next.Row == nil' 'false'
rule commit-is-of-this-step TestACheckpointOfAnotherStepIsNotTakenForARanksSave internal/job/ledger/renumber.go \
	'row.Step != e.series.Step' 'false'

rule rollback-keeps-the-draft TestARollbackKeepsTheSaveFromWhichTheJobResumed internal/job/session/rollback.go \
	'if s.draft != nil {' 'if false {'
rule rollback-awaits-its-target TestARollbackWaitsForTheSaveThatItNeeds internal/job/session/rollback.go \
	'to.Names(pending.ID, pending.Step)' 'false'
rule rollback-awaits-a-choice TestARollbackWaitsForTheSaveThatItNeeds internal/job/session/rollback.go \
	'return err != nil' 'return err != nil && false'
rule rollback-outlives-a-repair TestNoRestartBringsBackWhatARollbackDiscarded internal/job/session/rollback.go \
	'upkeep.MarkRejected(ctx, s.cfg.Store, cat, target, s.cfg.Logger)' '_ = cat'
rule stop-outlives-a-rollback TestAStopOutlastsARollback internal/job/session/rollback.go \
	's.pacer.Stop(old.pacer.Request())' ''
rule unloaded-is-pinned TestWhatNoRankLoadedIsReportedAndKeptForAWeek internal/job/session/restore.go \
	's.holdUnloaded(ctx, chosen)' 'nil'
rule unloaded-draft-commits TestAResumedSaveWithUnloadedValuesSurvivesASecondCrash internal/job/session/unloaded.go \
	'if chosen.IsDraft {' 'if false {'
rule strict-restore TestAStrictRestoreRefusesToLeaveValuesOut internal/job/session/unloaded.go \
	'if s.cfg.StrictRestore {' 'if false {'
rule history-is-inherited TestTheBestAfterStartOverIsKeptBesideTheOldBest internal/job/session/restore.go \
	'history = restored.Row.History' ''
rule refuse-live TestRefuseLiveLeavesALiveJobAlone internal/job/join/refuse.go \
	'case liveness == pulse.Live:' 'case false:'
rule refuse-live-at-the-swap TestOfTwoLaunchesThatRefuseALiveJobOnlyOneStarts internal/job/join/lead.go \
	'c.Term() != ended' 'false'
rule milestones-are-due TestDueAsksForEveryMilestone internal/job/pace/pace.go \
	'multiple(p.rules.Milestones)' 'false'
rule rollback-stays-in-its-history TestARollbackDoesNotCrossAStartOver internal/job/session/rollback.go \
	'row.History != s.currentHistory()' 'false'
rule added-milestones-yield TestMilestonesThatNobodyScheduledDoNotFillTheSpool internal/job/ledger/room.go \
	'return l.victim(hasLatest, true)' 'return l.victim(hasLatest, false)'
rule rejoining-ranks-are-expected TestARankThatDiesInARollbackIsSoonNamed internal/job/join/pulse.go \
	'if m.rejoining {' 'if false {'
rule join-waits-for-a-token TestJoinWaitsAMinuteForAToken internal/job/join/reach.go \
	' && !errors.Is(err, fault.ErrNoToken)' ''
rule join-outlasts-an-outage TestJoinOutlastsABusyAccount internal/job/join/reach.go \
	'errors.Is(err, fault.ErrBusy) ||' 'err != nil ||'
package=./internal/job/spot rule distant-notice-waits TestADistantNoticeIsWarnedOfUntilItIsNear internal/job/spot/spot.go \
	'<= max(near, cfg.Grace)' '>= 0'
package=./internal/job/spot rule past-reboot-is-ignored TestOnlyARebootThatIsOverIsIgnored internal/job/spot/spot.go \
	'!w.answered && n.isOver()' 'false'
package=./internal/job/spot rule ranks-take-turns TestTheRanksOfANodeKeepToTheRateLimit internal/job/spot/turns.go \
	'time.Duration(rank%ranksPerNode) * turnLength' '0'
package=./internal/job/launch rule inherited-rank-is-refused TestNoTwoProcessesAreRankZeroOfOne internal/job/launch/launch.go \
	'case claimed.World == 1,' 'case false,'

# The boards of a long job are never deleted.
rule boards-pile-up TestALongJobsMessagesDoNotPileUp internal/job/drain/boards.go \
	'if seen > 0 {' \
	'if seen < 0 {'
