#!/usr/bin/env bash
# Installs the Python package from this checkout, and runs its tests. Arguments go to pytest.
# It uses the first Python that has what they need: CAIRN_PYTHON, the one that
# scripts/install-tools.sh has installed, or python3.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "${CI:-}" = true ]; then
	scripts/install-tools.sh >/dev/null
fi
needs='import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, ["torch", "numpy", "pytest", "hatchling", "pip"])))'
python=
for candidate in ${CAIRN_PYTHON:-$(ls -t "$PWD"/.cache/tools-*/bin/python 2>/dev/null) python3}; do
	if [ -z "$python" ] && "$candidate" -c "$needs" 2>/dev/null; then
		python=$candidate
	fi
done
if [ -z "$python" ]; then
	echo "The Python tests were left out: they need PyTorch, pytest and hatchling, which scripts/install-tools.sh installs."
	[ "${CI:-}" != true ] || echo "In CI that is a failure." >&2
	[ "${CI:-}" != true ]
	exit
fi

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
"$python" -m pip install -q --disable-pip-version-check --root-user-action=ignore --no-index --no-deps --no-build-isolation \
	--target "$site" ./adapters/python
cd adapters/python
PYTHONPATH=$site "$python" -m pytest -q -p no:cacheprovider "$@"
