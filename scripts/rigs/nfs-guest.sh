#!/bin/busybox sh
# The first process of the machine that nfs.sh starts. It serves a directory to itself, and mounts
# it several times. Each mount has caches of its own, as each node of a cluster has.
/bin/busybox --install /bin
export PATH=/bin
set -eu
trap 'poweroff -f' EXIT

mkdir -p /proc /sys /dev /tmp /export /a /b /nocto
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t tmpfs export /export
ip link set lo up
for module in sunrpc grace lockd nfs_acl auth_rpcgss nfsd netfs fscache nfs dns_resolver nfsv4; do
	insmod /modules/$module.ko
done

echo '127.0.0.1 localhost' >/etc/hosts
echo '/export 127.0.0.1(rw,fsid=0,no_root_squash,no_subtree_check,insecure)' >/etc/exports
touch /var/lib/nfs/etab /var/lib/nfs/rmtab
server=/proc/fs/nfsd
mount -t nfsd nfsd $server
exportfs -r
rpc.mountd --no-nfs-version 2 --no-nfs-version 3 --foreground 2>/dev/null &
echo '-3 +4' >$server/versions
echo 10 >$server/nfsv4gracetime # Clients wait this long for a new server.
echo 'tcp 2049' >$server/portlist
echo 8 >$server/threads
options=vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1,nosharecache
mount -t nfs4 -o $options 127.0.0.1:/ /a
mount -t nfs4 -o $options 127.0.0.1:/ /b
mount -t nfs4 -o $options,nocto,actimeo=600 127.0.0.1:/ /nocto
uname -sr

echo "The store's contract"
mkdir /a/tests
TMPDIR=/a/tests dir.test

echo 'The doctor'
cairn doctor -q /a/doctor --full --size 4MiB >/tmp/out
cat /tmp/out
grep -q '^nfs_mount  *ok' /tmp/out
[ ! -e /export/doctor ]
cairn doctor -q /nocto/doctor --size 1KiB | grep '^nfs_mount  *warning'

# launch ID FLAG... starts one rank on each mount, and sets $ranks to their process ids.
launch() {
	id=$1 ranks= rank=0
	shift
	for mount in a b; do
		CAIRN_RANK=$rank CAIRN_WORLD_SIZE=2 CAIRN_LAUNCH_ID=$id train -store /$mount/run -spool /tmp/spool-$mount "$@" >/tmp/$id-$mount 2>&1 &
		ranks="$ranks $!" rank=$((rank + 1))
	done
}

echo 'A job on two mounts is killed, loses its disks, and resumes'
launch killed -steps 100000 -every 10 -step-time 50ms
timeout 300 sh -c 'until [ "$(grep -c committed /tmp/killed-b)" -ge 5 ]; do sleep 1; done'
kill -9 $ranks
wait $ranks || true
rm -r /tmp/spool-*
reported=$(awk '/committed$/ {step = $4} END {print step}' /tmp/killed-b)
last=$((reported + 500))
launch resumed -steps $last -every 100
for pid in $ranks; do wait $pid; done
[ "$(awk '/^resumed from/ {print $4}' /tmp/resumed-a)" -ge "$reported" ]
grep '^resumed' /tmp/resumed-a
train -store /tmp/alone -steps $last -every 0 >/dev/null
cairn export /b/run /tmp/resumed.safetensors 2>/dev/null
cairn export /tmp/alone /tmp/alone.safetensors 2>/dev/null
cmp /tmp/resumed.safetensors /tmp/alone.safetensors
cairn prune -q /b/run --keep-last 1
cairn verify -q /a/run
echo 'All passed'
