#!/usr/bin/env bash
# Installs Azurite under .cache unless it is there, and prints its blob server's path.
set -euo pipefail
cd "$(dirname "$0")/.."

version=3.37.0
prefix=$PWD/.cache/azurite-$version
if [ ! -f "$prefix/installed" ]; then
	echo "Installing Azurite $version" >&2
	npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel=error "azurite@$version" >&2
	touch "$prefix/installed"
fi
echo "$prefix/node_modules/.bin/azurite-blob"
