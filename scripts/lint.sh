#!/usr/bin/env bash
# Checks source and tests of all modules: gofmt, go vet, go.mod, the mutants and golangci-lint.
# Ruff and mypy check the Python. It installs the linters under .cache.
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
for module in . adapters/gomlx adapters/python; do
	(cd "$module" && go mod tidy -diff && go vet ./... && "$prefix/bin/golangci-lint" run ./...)
done

ruff=0.16.9 mypy=2.3.0
prefix=$PWD/.cache/ruff-$ruff-mypy-$mypy-numpy
if [ ! -x "$prefix/bin/mypy" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "The Python was not checked: install micromamba to check it." >&2
		[ "${CI:-}" != true ]
		exit
	fi
	echo "Installing ruff $ruff and mypy $mypy"
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "ruff=$ruff" "mypy=$mypy" numpy # for its types
fi
python_files() { git ls-files -z --cached --others --exclude-standard '*.py' ':!bench/peers.py' ':!adapters/python'; }
style=(--no-cache --line-length 130 --target-version py313)
python_files | xargs -0 "$prefix/bin/ruff" format -q --diff "${style[@]}"
python_files | xargs -0 "$prefix/bin/ruff" check -q --extend-select ANN,B,I,UP "${style[@]}"
# PyTorch is too large to install for its types.
python_files | xargs -0 "$prefix/bin/mypy" --strict --python-version 3.13 --ignore-missing-imports --no-error-summary --cache-dir .cache/mypy

# The package has its settings in pyproject.toml.
cd adapters/python
"$prefix/bin/ruff" format -q --diff --no-cache
"$prefix/bin/ruff" check -q --no-cache
"$prefix/bin/mypy" --no-error-summary --cache-dir ../../.cache/mypy
