#!/usr/bin/env bash
# Runs the directory store, the spool and the cairn command as Windows programs under Wine. That
# has Windows's rules for open files and its errors, on top of a Linux file system. It is not NTFS.
. "$(dirname "$0")/common.sh"
need wine wine64 binutils-mingw-w64-x86-64
isolate "$@"

export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml=;winemenubuilder.exe='
mount -t tmpfs tmp /run # Debian's Wine keeps its server's socket there, or else in TMPDIR.
export TMPDIR=$work
mkdir "$WINEPREFIX"
wineserver --persistent
wineboot --init >"$work/wineboot.log" 2>&1

# Go needs two things that Wine 8 lacks. The first is a DLL for random numbers, which can forward to an older one.
printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$work/prng.def"
x86_64-w64-mingw32-ld --shared -e 0 -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" "$work/prng.def"
# The second is the newer way to delete a file. The standard library has a switch for the older one.
source=$(go env GOROOT)/src/internal/syscall/windows/at_windows.go
sed 's/^var TestDeleteatFallback bool$/var TestDeleteatFallback = true/' "$source" >"$work/at_windows.go"
printf '{"Replace": {"%s": "%s"}}\n' "$source" "$work/at_windows.go" >"$work/overlay.json"

# Drive F: is a disk of one megabyte, for the tests of a full one.
mkdir "$work/small"
mount -t tmpfs -o size=1m small "$work/small"
ln -s "$work/small" "$WINEPREFIX/dosdevices/f:"
export CAIRN_SMALL_DISK='F:\'

# Wine 8 only pretends to make symbolic links.
windows_test() {
	CI= CAIRN_AZURITE= CGO_ENABLED=0 GOOS=windows go test -overlay "$work/overlay.json" -exec wine -vet=off -timeout 10m \
		-skip 'FollowsSymbolicLinks|FollowsLinks' "$@"
}
windows_test -count=1 ./internal/base/vfs ./internal/data/spool ./internal/driver/... ./shard/safetensors ./tier/open
windows_test -count=30 ./tier/dir # Its races lose only now and then.
windows_test -count=1 -run TestDirectory ./internal/cli
