# The mutants of internal/job. scripts/mutate.sh reads this file.

mutate ranks-catch-up internal/job/drain/series.go \
	'if len(l.heard) == 0 {' \
	'if true {' \
	'did not heal'

mutate salvage-fails-join internal/job/join/join.go \
	'return report, unsalvaged(ctx, salvager.Group, err)' \
	'return report, context.Cause(ctx)' \
	'was not salvaged'

mutate unreadable-is-not-bad internal/job/drain/upload.go \
	'case fault.Classify(err) == fault.BadSave:' \
	'case fault.Classify(err) == fault.BadSave || errors.Is(err, spool.ErrUnreadable):' \
	'was abandoned by its own job'

mutate pacing-outlasts-denial internal/job/pace/pace.go \
	'g.Patience = wait.Forever' \
	'g.Patience = 1' \
	'Due still fails'

rule all-damaged-is-not-fresh TestWhenAllAreDamagedItIsNeverAFreshRun checkpoint/restore.go \
	'len(cat.Rows) == 0 && last == nil' 'cat.Latest() == nil'
rule any-error-fails-all TestAMismatchNeverFallsBack checkpoint/restore.go \
	'if v.Failure != nil {' 'if false {'
rule thawing-is-awaited TestARestoreNeverPassesOverTheArchiveInSilence checkpoint/restore.go \
	'newest != nil && newest.Rehydrating' 'false'
rule commit-not-floor TestCloseSucceedsOnTheCommitAndNotOnTheFloor internal/job/drain/ledger.go \
	'case l.cat.Committed(e.ID):' 'case true:'
rule seat-launch-id TestASeatIsOnlyForItsOwnLaunch internal/job/join/follow.go \
	' && cat.Launch.ID == m.LaunchID' ''
rule seat-world TestASeatIsOnlyForItsOwnLaunch internal/job/join/follow.go \
	' && cat.Launch.World == m.World' ''
rule roster-names-me TestOfTwoProcessesWithOneRankOnlyOneJoins internal/job/join/follow.go \
	'(len(r.Tokens) != m.World || r.Tokens[m.Rank] != seat.Token)' 'false'
rule one-save-in-flight TestARankUploadsNothingUntilTheSaveBeforeIsSettled internal/job/drain/ledger.go \
	'{ return e.state != lost }); i' '{ return e.state != lost && !e.stored }); i'
rule abandon-only-the-next TestALostSaveIsAbandonedOnlyWhenItIsNext internal/job/drain/loss.go \
	'o.Through = max(o.Through, e.ID.Seq)' 'o.Through = max(o.Through, e.ID.Seq+1)'
rule commit-deadline TestAMissedCommitDeadlineFailsTheNextSave internal/job/drain/report.go \
	'time.Since(l.waiting) > patience' 'false'
rule other-state-is-no-repeat TestWaitDoesNotHangOnCallsThatCannotBeMatched checkpoint/repeat.go \
	'case w.digest.fingerprint != w.earlier.fingerprint:' 'case false:'
rule copy-is-from-before TestACopyOfALiveRunDoesNotGetItsLaterSaves internal/job/drain/follow.go \
	'd.Spool == nil || !cat.Floor' 'true || !cat.Floor'
rule vote-names-its-checkpoint TestARankThatLoadsAnotherCheckpointFailsTheRestore checkpoint/restore.go \
	'if v.Tried != row.ID {' 'if false {'
rule skip-checks-the-floor TestNoSaveIsAbandonedInAnOlderCatalog internal/job/drain/lead.go \
	'd.floor); err != nil' 'd.floor); false'
rule repeat-has-no-place TestALoneRepeatIsNotTakenForTheNextSaveOfItsStep internal/job/drain/call.go \
	'if !s.doubtful {' 'if true {'
rule label-needs-equal-content TestARetryOnAllRanksCostsAtMostThatSave checkpoint/repeat.go \
	'w.ticket.Follows && w.digest.sameContent(w.earlier) &&' 'w.ticket.Follows &&'
rule confirm-only-the-last-call TestARetryOnAllRanksCostsAtMostThatSave internal/job/drain/notes.go \
	'e.state == lost || e.series.last.file != e.file' 'e.state == lost'
rule confirm-only-after-moving-on TestALoneRepeatCommits internal/job/drain/notes.go \
	'case !e.series.ended:' 'case false:'
rule equal-repeat-commits TestALoneRepeatCommits checkpoint/repeat.go \
	'&& w.earlierLabel.First > 0' '&& false'
rule last-call-is-offered-again TestAFinalSaveThatAllRanksRetryIsCommittedByClose internal/job/drain/series.go \
	'last.state == held && l.spooled' 'false'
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
rule restore-sees-local-only TestARestoreFindsTheSaveThatASalvageWould internal/job/drain/settle.go \
	'if !madeLocal {' 'if !madeLocal || true {'
rule skip-spares-local-only TestAFailedSaveDoesNotTakeALocalOnlyOneWithIt internal/job/drain/loss.go \
	'&& !o.covers(e) {' '&& false {'
rule write-is-retried TestASpoolThatCannotBeReadForAWhileCostsNoSave checkpoint/write.go \
	'waited < wait.Briefly' 'waited < 0'
rule unreadable-pin-is-kept TestAFileThatStaysUnreadableGivesWayToALaterSave internal/job/drain/upload.go \
	'!e.Keep &&' ''
rule cancelled-save-drops-nothing TestACancelledSaveDropsNoWaitingOne internal/job/drain/room.go \
	'if ctx.Err() != nil {' 'if false {'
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
