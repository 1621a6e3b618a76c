# The mutants of internal/run, and of the calls on a Run. scripts/mutate.sh reads this file.

# The shards that have arrived are taken for the whole save. The checks behind
# this one then refuse a save that was only late.
mutate all-shards internal/run/commit/shards.go \
	'if missing := format.Missing(world, func(rank int) bool { return sizes[rank] > 0 }); missing != nil {' \
	'if len(sizes) > 0 { world = len(sizes) } else if missing := format.Missing(world, func(int) bool { return false }); missing != nil {' \
	'saved as one of|nothing explains.*(corrupt|not committed)|was not salvaged'

mutate calls-are-matched internal/run/commit/calls.go \
	'latestFirst <= earliestLast' \
	'latestFirst <= earliestLast || true' \
	'is a mix|did not restore to the bytes'

mutate kept-saves-go-first internal/run/order/order.go \
	'return !s.MustCommit && s.ID != target' \
	'return s.ID != target' \
	'whole (pinned|milestone) save'

rule stale-floor TestAnOlderCatalogOfTheSameGenerationIsLost internal/run/commit/manifest.go \
	', Floor: floor}' '}'
rule unread-keeps-older TestACheckpointRepairedUnreadKeepsWhatItBorrows internal/run/upkeep/collect.go \
	'id.After(unread) && ' '(id.After(unread) || true) && '
rule copies-do-not-displace TestACopyOfAnotherRunDisplacesTheLatestOnlyByForce checkpoint/copy.go \
	'len(rows) > 0 && !opts.Force' 'false'
rule messages-outlive-pruning TestPruningCarriesOnAndTouchesOnlyItsOwn internal/run/upkeep/collect.go \
	'generation < cat.Generation' 'generation <= cat.Generation'
rule unsettled-is-not-garbage TestPruningCarriesOnAndTouchesOnlyItsOwn internal/run/upkeep/collect.go \
	'cat.Settled(id) && !needs[id].Listed' '!needs[id].Listed'
rule lent-is-not-garbage TestUnchangedChunksAreBorrowed internal/run/upkeep/collect.go \
	'isShard && !lent.Contains(rank)' 'isShard && rank >= 0'
rule salvage-world TestSalvage internal/run/salvage/survey.go \
	'found.ensure(saveOf(h)).addHolding(holder, h)' 'found.ensure(saveOf(h)).addHolding(holder, h); found[saveOf(h)].world = len(holdings)'
rule drop-alike TestTrainingGoesOnThroughAnOutage internal/run/order/victim.go \
	'return bits.TrailingZeros64(s.Ordinal)' 'return bits.Len64(s.Ordinal)'
rule milestones-stay TestTrainingGoesOnThroughAnOutage internal/run/order/victim.go \
	's.MustCommit || ' ''
rule shard-is-of-its-launch TestAJobWhoseStoreIsResetUnderItCommitsNothingThere internal/run/commit/calls.go \
	'if call.Token != first.Token || c.SavedIn.Signed() && call.Token != c.SavedIn.Token {' 'if false {'
rule replicas-are-compared TestReplicasThatDifferAreNamed internal/run/commit/replicas.go \
	'first != sample' 'first != sample && false'
rule visits-are-told-apart TestTwoVisitsToAStepAreNotMixed internal/run/commit/calls.go \
	'unsure && call.Pass != first.Pass' 'unsure && false'
rule salvage-renumbers TestSavesMadeBeforeTheRanksHearOfARetryAreKept internal/run/salvage/survey.go \
	'if ambiguous[h.Call] {' 'if true {'
rule drain-renumbers TestDrainGoesByTheIdsThatAreInTheStore internal/run/salvage/survey.go \
	'storedCalls[call] = id' '_ = call'
rule unread-holding-fails-join TestJoinFailsAndKeepsASaveThatItCannotUpload internal/run/salvage/holdings.go \
	'!= fault.BadSave && cat.Pending(f.ID)' '!= fault.BadSave && false'
rule salvage-is-patient TestSalvageOutlastsABriefFault internal/run/salvage/salvage.go \
	'wait.Patiently' 'wait.Briefly'
rule every-holder-is-tried TestSalvage internal/run/salvage/planner.go \
	'files[1:]' 'nil'
rule stop-keeps-what-must-be-kept TestAStopKeepsNoLessThanACrash internal/run/order/order.go \
	'return !s.MustCommit && s.ID != target' 'return s.ID != target'
rule commit-confirms-lenders TestASaveWhoseLenderGoesBeforeItCommitsIsAbandoned internal/run/commit/lenders.go \
	'listed[rank] != size' 'listed[rank] != size && false'
rule unknown-policy-mid-prune TestUnknownPolicyArrivesDuringAPrune internal/run/upkeep/prune.go \
	'p.usesStored && cat.CheckPolicy() != nil' 'false'
rule unknown-tier-stays TestMoveToAnUnknownTierIsLeftAlone internal/run/upkeep/tiers.go \
	'slices.ContainsFunc(needs[id].Users, inUnknownTier)' 'false'
rule write-feature-stops-collection TestWriteFeatureStopsEveryWriter internal/run/upkeep/tidy.go \
	'cat.CheckWritable(); err != nil ||' 'cat.CheckWritable(); false ||'
rule write-feature-stops-repair TestWriteFeatureStopsEveryWriter internal/run/upkeep/repair.go \
	'old.CheckWritable(); err != nil' 'old.CheckWritable(); false'
rule full-store-makes-room TestFullStoreWithoutAReserveGivesUpWhatIsNotNeeded internal/run/upkeep/room.go \
	'roomErr := makeRoom(ctx, store)' 'var roomErr error'
rule live-messages-stay TestFullStoreLosesNothingThatIsNeeded internal/run/upkeep/room.go \
	'cat.Phase != catalog.Closed' 'false'

package=./internal/run/salvage rule only-a-bad-save-is-passed-over TestAFailureOfTheStoreCostsNoSave internal/run/salvage/upload.go \
	'if fault.Classify(err) == fault.BadSave {' 'if err != nil {'
package=./internal/run/upkeep rule manifest-goes-first TestShardsStayUntilTheirManifestHasGone internal/run/upkeep/collect.go \
	'manifest); err != nil' 'manifest); false'

# Fast resume.
rule resume-keeps-pins TestAJobThatCrashesFasterThanItUploadsKeepsItsPinsAndItsDisks internal/run/salvage/draft.go \
	'l.MustCommit || len(kept) < spares' 'len(kept) < spares'
rule resume-keeps-the-protected TestAResumeKeepsTheProtectedSaveToo internal/run/salvage/draft.go \
	'i == protected' 'i == protected && false'
rule draft-is-checked TestASaveThatDoesNotFitTogetherIsNotResumedFrom internal/run/commit/draft.go \
	'err = c.checkFit(ctx, shards, false)' 'c.layout, err = mergeLayouts(ctx, shards)'

rule way-back-from-nan TestTheLastCheckpointWithoutNaNOutlivesRelaunches internal/run/upkeep/plan.go \
	'Diverged: row.Diverged(),' ''
rule best-of-each-history TestTheBestAfterStartOverIsKeptBesideTheOldBest internal/run/upkeep/plan.go \
	'History:  row.History,' ''
rule staged-blocks-are-collected TestTheBlocksOfAKilledUploadAreDeleted internal/run/upkeep/collect.go \
	'store = object.WithUnfinished(store)' ''
package=./internal/run/upkeep rule archived-lender-is-not-readable TestAMoveThatMayHaveLandedIsNotUndone internal/store/catalog/protocol.go \
	'return results[id].MayBeArchived' 'return false'
package=./internal/run/upkeep rule refused-move-may-have-landed TestAMoveThatMayHaveLandedIsNotUndone internal/run/upkeep/tiers.go \
	'if result.Refused {' 'if false {'
