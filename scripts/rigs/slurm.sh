#!/usr/bin/env bash
# Runs the trainer under a real Slurm with two nodes, each with its own host name and its own
# /mnt/nvme. Arguments go to `go test`.
. "$(dirname "$0")/common.sh"
need slurmctld slurmd slurm-client munge
isolate "$@"

hostname head
echo "127.0.0.1 localhost head n1 n2" >"$work/hosts"
mount --bind "$work/hosts" /etc/hosts
ip addr add 127.0.0.2/8 dev lo # Without a second address, the C library looks up no host.

export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=rig
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/%n/slurmd
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/%n/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName=n1 Port=17001 CPUs=16
NodeName=n2 Port=17002 CPUs=16
PartitionName=all Nodes=n1,n2 Default=YES State=UP
CONF

mungekey --create --keyfile "$work/munge.key"
munged --force --key-file "$work/munge.key" --socket "$work/munge.socket" \
	--pid-file "$work/munge.pid" --seed-file "$work/munge.seed" --log-file "$work/munge.log"
mkdir "$work/state"
slurmctld -D -c >"$work/slurmctld.log" 2>&1 &
for node in n1 n2; do
	mkdir -p "$work/$node/slurmd" "$work/$node/mnt/nvme"
	unshare --mount --uts sh -c "hostname $node && mount --bind $work/$node/mnt /mnt && exec slurmd -D" >"$work/$node.log" 2>&1 &
done
trap '[ $? = 0 ] || tail -n 20 "$work"/*.log' EXIT
timeout 60 sh -c 'until [ "$(sinfo --noheader --states=idle --format=%D 2>/dev/null)" = 2 ]; do sleep 0.5; done'

go test -count=1 -timeout 10m -run Slurm "$@" ./examples/train -slurm
