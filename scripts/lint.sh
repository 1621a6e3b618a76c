#!/usr/bin/env bash
# Checks source and tests of both modules: gofmt, go vet, go.mod, the mutants and golangci-lint,
# which it installs under .cache.
set -euo pipefail
cd "$(dirname "$0")/.."

version=2.12.2
prefix=$PWD/.cache/golangci-lint-$version
if [ ! -x "$prefix/bin/golangci-lint" ]; then
	echo "Installing golangci-lint $version"
	# conda-forge's build saves minutes of compiling.
	if ! { command -v micromamba >/dev/null && micromamba create -q -y -p "$prefix" -c conda-forge "golangci-lint=$version"; }; then
		GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
fi

# Cached findings name their files by absolute path, so checkouts cannot share a cache.
export GOLANGCI_LINT_CACHE=$PWD/.cache/lint

unformatted=$(git ls-files -z --cached --others --exclude-standard '*.go' | xargs -0 gofmt -l)
if [ -n "$unformatted" ]; then
	printf 'These need gofmt:\n%s\n' "$unformatted" >&2
	exit 1
fi
scripts/mutate.sh -n
for module in . adapters/gomlx; do
	(cd "$module" && go mod tidy -diff && go vet ./... && "$prefix/bin/golangci-lint" run ./...)
done
