# What the rigs share. Each runs from the top of the repository, as root, on Debian 12.
set -euo pipefail
rig=$(realpath "$0")
cd "$(dirname "$rig")/../.."

# need PACKAGE... installs those of Debian's packages that are missing.
need() {
	local package missing=()
	for package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	echo "Installing ${missing[*]}"
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# isolate ARGUMENT... runs the rig again from its start, unless this is that run, in namespaces
# where it has only loopback and a scratch directory $work of its own. Whatever it has started dies
# with it, so a rig needs no clean-up. All that needs the network must come before this.
isolate() {
	if [ -n "${CAIRN_RIG_WORK:-}" ]; then
		work=$CAIRN_RIG_WORK
		ip link set lo up
		return
	fi
	need iproute2
	go mod download
	CAIRN_RIG_WORK=$(mktemp -d)
	export CAIRN_RIG_WORK
	trap 'rm -rf "$CAIRN_RIG_WORK"' EXIT
	trap 'kill -KILL $! 2>/dev/null' INT TERM
	unshare --net --mount --uts --pid --fork --mount-proc --kill-child "$rig" "$@" &
	wait $!
	echo "The rig $(basename "$rig" .sh) passed."
	exit
}
