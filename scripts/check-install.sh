#!/usr/bin/env bash
# Shows that the committed HEAD installs from outside the checkout, through a
# local git URL and through a module zip: `go install` of the command works, and
# a new module imports the library, saves, loses its spool and resumes. Then it
# builds everything for the other platforms.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
module=github.com/cairnckpt/cairn
version=v0.0.1
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

git clone -q "$repo" "$work/origin"
git -C "$work/origin" tag -f "$version" >/dev/null

# The README's program is the new module's.
git -C "$work/origin" show HEAD:README.md | awk '/^```go/ {on = !done; next} /^```/ && on {on = 0; done = 1} on' >"$work/main.go"

# A module zip has every file but those of nested modules.
versions=$work/proxy/$module/@v
mkdir -p "$versions"
git -C "$work/origin" archive --format=tar --prefix="$module@$version/" HEAD -- . ':!adapters' | tar -x -C "$work"
git -C "$work" init -q
git -C "$work" add -f "$module@$version"
git -C "$work" archive --format=zip -o "$versions/$version.zip" "$(git -C "$work" write-tree --prefix="$module@$version/")" --prefix="$module@$version/"
rm -rf "$work/.git"
cp "$work/origin/go.mod" "$versions/$version.mod"
echo "{\"Version\":\"$version\"}" >"$versions/$version.info"
echo "$version" >"$versions/list"

# Dependencies come from the cache if they are there. Nothing is added to it.
dependencies="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"

try() (
	route=$1
	export GOMODCACHE=$work/$route/mod GOBIN=$work/$route/bin GONOSUMDB=$module GOFLAGS=-trimpath GOWORK=off CGO_ENABLED=0
	mkdir -p "$work/$route/trainer"
	cd "$work/$route/trainer"
	go install "$module/cmd/cairn@$version" 2> >(grep -v '^go: downloading' >&2)
	"$GOBIN/cairn" version

	cp "$work/main.go" .
	go mod init example.com/trainer 2>/dev/null
	go get "$module/checkpoint@$version" "$module/tier/open@$version" 2> >(grep -vE '^go: (downloading|added)' >&2)
	go run . run spool | grep -x 'finished at sample 4585'
	rm -r spool
	go run . run spool | grep -x 'finished at sample 4585'
	"$GOBIN/cairn" ls run | tail -n 1 | grep '^1-10 ' # The second run restored, and so saved nothing.
	"$GOBIN/cairn" verify run
	echo "Installed through $route."
)

GOPROXY=$dependencies GONOPROXY=$module GIT_CONFIG_COUNT=1 \
	GIT_CONFIG_KEY_0="url.file://$work/origin.insteadOf" GIT_CONFIG_VALUE_0="https://$module" GIT_ALLOW_PROTOCOL=file try git
GOPROXY="file://$work/proxy,$dependencies" try zip

for platform in linux/arm64 darwin/arm64 windows/amd64; do
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go -C "$work/origin" build -trimpath ./...
	echo "Built for $platform."
done
