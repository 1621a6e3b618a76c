#!/usr/bin/env bash
# Runs the S3 tests on versitygw in place of MinIO: the driver's, a job's, the command's scripts and
# the kill loop. It answers more as Amazon does, and takes some minutes to compile the first time.
# Arguments go to `go test`.
. "$(dirname "$0")/common.sh"
version=v1.8.0
prefix=$PWD/.cache/versitygw-$version
[ -x "$prefix/versitygw" ] || GOBIN=$prefix go install "github.com/versity/versitygw/cmd/versitygw@$version"
isolate "$@"

export CAIRN_S3_SERVER=$prefix/versitygw TMPDIR=$work
go test -count=1 -timeout 30m "$@" ./tier/s3
go test -count=1 -timeout 30m -run S3 "$@" ./checkpoint ./internal/cli
go test -count=1 -timeout 30m -run 'TestKillLoop//s3' "$@" ./examples/train
