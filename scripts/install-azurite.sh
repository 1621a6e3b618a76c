#!/usr/bin/env bash
# Installs Azurite under .cache unless it is there, and prints its blob server's path.
set -euo pipefail
cd "$(dirname "$0")/.."

version=3.37.0
prefix=$PWD/.cache/azurite-$version
if [ ! -f "$prefix/ready" ]; then
	echo "Installing Azurite $version" >&2
	npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel=error "azurite@$version" >&2
	# Its garbage collector runs after ten minutes and has no setting. By then a long kill
	# loop has written enough that the server stops answering while it runs.
	printf '\nexports.DEFAULT_GC_INTERVAL_MS = 2 ** 31 - 1;\n' >>"$prefix/node_modules/azurite/dist/src/blob/utils/constants.js"
	touch "$prefix/ready"
fi
echo "$prefix/node_modules/.bin/azurite-blob"
