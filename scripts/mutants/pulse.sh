# Mutants of liveness: progress, deaths, and what commands make of them.

rule cap-is-progress TestARestoreWaitsForARankThatIsStillDownloading internal/base/wait/activity.go \
	' || a.paced.Load() > 0' ''
rule spool-is-progress TestReadingASlowSpoolIsProgress internal/data/fetch/progress.go \
	'p.activity.Add(n)' ''
rule retry-is-no-progress TestSendingTheSameBytesAgainIsNoProgress internal/data/upload/try.go \
	't.parts <= t.u.furthest.parts' 'false'
rule awaited-rank-reports TestARestoreWaitsForTheUploadOfARankThatHasNotCalledIt internal/job/pulse/beat.go \
	'(p.waits > 0 || p.awaited)' 'p.waits > 0'
rule rush-lasts-while-it-moves TestARestoreRushesALocalSaveForAsLongAsItMoves internal/job/drain/wait.go \
	'l.Rush(newest, time.Time{})' 'l.Rush(newest, until)'
rule unwritable-store-is-no-death TestTroubleWithTheStoreIsNoDeath internal/job/pulse/silence.go \
	'readErr != nil || overdue' '_ = overdue; readErr != nil'
rule unreadable-store-is-no-death TestTroubleWithTheStoreIsNoDeath internal/job/pulse/silence.go \
	'readErr != nil || overdue' 'overdue'
rule stuck-bulletin-is-no-death TestTroubleWithTheStoreIsNoDeath internal/job/pulse/follow.go \
	'beat.N <= f.leader.N' 'true'
rule closed-rank-is-not-dead TestARankThatHasClosedIsNotDead internal/job/pulse/lead.go \
	'last.State != group.Left && ' ''
rule late-rank-is-not-dead TestARankThatIsLateIsNotDead internal/job/pulse/lead.go \
	'(last.N > 0 || seated)' '(true || seated)'
rule stale-launch-is-outwaited TestAStaleLaunchThatIsFormingDoesNotEndAJoin internal/job/pulse/follow.go \
	'f.looked && b != nil' 'b != nil'
rule comeback-is-awaited TestAFrozenRankIsForgiven internal/job/pulse/limit.go \
	'wait.Sleep(ctx, comeback)' 'wait.Sleep(ctx, 0)'
rule unneeded-rank-ends-no-wait TestASaveThatDoesNotNeedTheDeadRankIsAwaited internal/job/drain/death.go \
	'err != nil || lacking == nil' '_ = lacking; err != nil'
rule close-uploads-first TestCloseFinishesItsUploadAlthoughARankIsDead internal/job/drain/death.go \
	'if uploading {' 'if uploading && false {'
rule fence-stops-beats TestAFencedJobLeavesNoSignsOfLife internal/job/session/session.go \
	's.drainer.While(s.life, (*ledger.Ledger).Err)' 'context.WithCancel(s.life)'
rule status-reads-the-stores-clock TestStatusTellsTheLivingFromTheDead internal/job/pulse/survey.go \
	's.now, err = clock.Now(ctx)' '_, err = clock.Now(ctx); s.now = time.Now()'
rule tool-watches-after-an-outage TestAToolLeavesALiveJobAlone internal/job/pulse/survey.go \
	'max(s.untilDead(), comeback/2)' 's.untilDead()'
rule dead-job-is-not-forced TestAnImportAfterACrashNeedsNoForceAndLosesNothing checkpoint/tool.go \
	'catalog.Takeover{Dead: cat.Term()}' 'catalog.Takeover{Force: true}'
rule first-release-is-not-dead TestAJobOfTheFirstReleaseIsNotCalledDead internal/job/pulse/survey.go \
	'err != nil || !g.Term.Signed()' 'err != nil'
