#!/usr/bin/env bash
# Shows that the committed HEAD of the Python package installs from a directory, from a local git
# URL, and without Go from a wheel. Each installation then saves and reads a checkpoint.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
python=$("$repo/scripts/install-tools.sh")/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$repo" origin

# That Python has hatchling and NumPy, so nothing is downloaded.
export PIP_NO_INDEX=1 PIP_QUIET=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1
pip() { "$python" -m pip "$1" --no-deps --no-build-isolation "${@:2}"; }

pip install --target directory ./origin/adapters/python
pip install --target git "git+file://$work/origin#subdirectory=adapters/python"
pip wheel --wheel-dir wheels ./origin/adapters/python
rm -rf origin
PATH=/nowhere pip install --target wheel wheels/cairnckpt-*.whl

"$python" -c 'import torch; torch.save({"w": torch.arange(3)}, "model.pt")'
for route in directory git wheel; do
	export PYTHONPATH=$work/$route
	"$python" -m cairnckpt import model.pt "run-$route" >/dev/null
	"$python" -c "import cairnckpt; print(cairnckpt.open('run-$route').snapshot().read('w'))" | grep -qx '\[0 1 2\]'
	echo "Installed through $route."
done
