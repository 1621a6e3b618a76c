# The mutants of internal/base, and of the stores. scripts/mutate.sh reads this file.

# The store lets a late or repeated write replace a shard.
mutate create-only-shards internal/testkit/memstore/memstore.go \
	'if s.objects[name] != nil {' \
	'if s.objects[name] != nil && !strings.HasSuffix(name, ".shard") {' \
	'changed the stored object'

rule denied-is-not-a-bad-save TestJoinFailsAndKeepsASaveThatItCannotUpload internal/base/fault/class.go \
	'tier.ErrDenied, Blocked' 'tier.ErrDenied, BadSave'
rule huge-record TestHugeCatalogIsRefusedUnreadAndRepaired internal/driver/dirstore/load.go \
	'size > limit.Record {' 'false {'
package=./tier/azure rule huge-blob TestHugeRecordIsRefusedUnread internal/driver/remote/read.go \
	'size > limit {' 'false {'
rule reserve-is-spent TestFullStoreCanBeJoinedAndPruned internal/driver/dirstore/reserve.go \
	'err := write(); !errors.Is(err, tier.ErrNoSpace)' 'err := write(); true'
package=./internal/driver/dirstore rule loser-of-a-race TestCreateLosesARaceOnAVolumeWithoutFileIDs internal/driver/dirstore/create.go \
	's.fs.SameFile(temp, path)' 'true'
rule immutable-is-not-passing TestAnImmutableStoreFailsJoinAtOnce internal/base/fault/class.go \
	'tier.ErrProtected, Blocked' 'tier.ErrProtected, Passing'
package=./internal/driver/dirstore rule another-file-is-synced-anew TestAnObjectsNameIsSyncedOnceForEachFileThatHasIt internal/driver/dirstore/read.go \
	'fileName{path, file.ID()}' 'fileName{path, 1}'
package=./tier/azure rule token-is-renewed-ahead TestNoRequestWaitsForARenewal tier/azure/renewer.go \
	' || rested && isPast(r.current.renewAt)' ''
package=./tier/azure rule a-source-that-worked-is-away TestACredentialThatHasWorkedIsAwayAndNotWrong tier/azure/token.go \
	'workedBefore || ' ''
package=./tier/azure rule refused-sas-is-replaced TestARefusedSASIsReplaced tier/azure/errors.go \
	'f.Passing = s.signer.discard(secretOf(ctx))' ''
package=./tier/azure rule delegation-key-expires-first TestTheExpiryOfASASIsWarnedOf tier/azure/sas.go \
	' || !key.IsZero() && key.Before(own)' ''
package=./tier/azure rule listings-may-be-slow TestAListingOrACommitMayTakeAMinute tier/azure/list.go \
	'.MayBeSlow()' ''
package=./tier/azure rule throttled-block-waits TestAThrottledBlockIsNotSentUntilItIsWanted internal/driver/remote/transport.go \
	'ExpectContinueTimeout: time.Second,' ''
package=./tier/azure rule stale-sas-is-passed-over TestAStaleSASDoesNotReplaceOneThatWorks tier/azure/renewer.go \
	'fetched.expires.Before(r.current.expires)' 'false'
