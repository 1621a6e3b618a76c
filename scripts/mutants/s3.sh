# The S3 driver, on MinIO unless CAIRN_S3_SERVER names another server.
if ! $dry && [[ $chosen == "  " || $chosen == *" s3-"* ]]; then
	export CAIRN_S3_SERVER=${CAIRN_S3_SERVER:-$(scripts/install-minio.sh)}
fi
s3() { package=./tier/s3 rule "s3-$1" "$2" "tier/s3/$3" "$4" "$5"; }

s3 nonce TestRecords record.go 'w, data, newNonce())' 'w, data)'
s3 no-revival TestRecords record.go 'old != "" && server.revives' 'server.revives && false'
s3 stamp TestRecords put.go 'now.Metadata[stampKey] == stamp' 'true'
s3 lost-reply TestRecords put.go 'if w.call.Repeated() {' 'if false {'
s3 probe-puts TestProbe probe.go 'taken != step.want' 'false'
s3 probe-upload TestProbe probe.go 'err == nil || isUnconfirmed(err)' 'false'
s3 probe-before-create TestProbe probe.go 'if s.prober.vouched.Load() {' 'if true {'
s3 vouch-for-one-endpoint TestProbe record.go '== s.endpointDigest()' '!= ""'
s3 conditional-completion TestCreate complete.go 'IfNoneMatch: new("*"), MultipartUpload' 'MultipartUpload'
s3 confirmed-completion TestCreate complete.go 'aws.ToString(out.ChecksumCRC64NVME) != *in.ChecksumCRC64NVME' 'false'
s3 own-completion TestUnfinishedUploads complete.go 'mayHaveLanded && u.made(now)' 'mayHaveLanded'
s3 resume-equal-parts TestUnfinishedUploads create.go 'sum.matches(staged.Size, staged.ChecksumCRC64NVME)' 'staged.ETag != nil'
s3 spoiled-upload TestCreate unfinished.go 'if spoiled {' 'if spoiled && false {'
s3 abort-within-dir TestUnfinishedUploads unfinished.go 'ids := s.listed[name]' 'ids := s.listed[name+"b"]'
s3 one-version-a-read TestRead read.go 'if r.Version != "" {' 'if false {'
s3 bare-404 TestErrors errors.go 'case is("NoSuchKey"):' 'case f.Status == 404:'
s3 redact TestErrors errors.go 'len(secret) >= shortest' 'len(secret) < 0*shortest'
