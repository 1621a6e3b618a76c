#!/usr/bin/env bash
# Runs the directory store on Linux's own NFS 4.2 client and server. They are in an emulated
# machine without a network card, so that this one needs no NFS. nfs-guest.sh is what runs there.
. "$(dirname "$0")/common.sh"
need qemu-system-x86 cpio

# The guest's packages are only unpacked, so that no kernel and no server is installed here.
debs=$PWD/.cache/nfs-guest
if [ ! -f "$debs/ready" ]; then
	mkdir -p "$debs"
	apt-get update -qq
	kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ {print $2}')
	(cd "$debs" && apt-get download -qq "$kernel" busybox-static nfs-kernel-server libtirpc3 libwrap0 libnsl2 2>/dev/null)
	for deb in "$debs"/*.deb; do dpkg -x "$deb" "$debs"; done
	touch "$debs/ready"
fi
isolate "$@"

guest=$work/guest
mkdir -p "$guest"/{bin,etc,modules,var/lib/nfs}
cp scripts/rigs/nfs-guest.sh "$guest/init"
cp "$debs"/bin/busybox "$debs"/usr/sbin/{exportfs,rpc.mountd} "$guest/bin"
for library in $(LD_LIBRARY_PATH=$debs/lib/x86_64-linux-gnu:$debs/usr/lib/x86_64-linux-gnu ldd "$guest"/bin/{exportfs,rpc.mountd} | grep -o '/[^ ]*\.so[^ ]*'); do
	install -D "$library" "$guest${library#"$debs"}"
done
find "$debs/lib/modules" \( -path '*/fs/*' -o -path '*/sunrpc/*' -o -path '*/dns_resolver/*' \) -name '*.ko' -exec cp -t "$guest/modules" {} +
CGO_ENABLED=0 go build -o "$guest/bin/" ./cmd/cairn ./examples/train
CGO_ENABLED=0 go test -c -o "$guest/bin/" ./tier/dir
(cd "$guest" && find . | cpio --quiet --create --format=newc) >"$work/initrd"

timeout 30m qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2048 -nic none -display none -monitor none -serial stdio -no-reboot \
	-kernel "$debs"/boot/vmlinuz-* -initrd "$work/initrd" -append 'console=ttyS0 quiet panic=-1' </dev/null | tee "$work/log"
grep -q '^All passed' "$work/log"
