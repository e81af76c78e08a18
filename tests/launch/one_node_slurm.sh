#!/usr/bin/env bash
# A real Slurm of one node, on loopback, until this script's standard input closes. Needs Debian's slurm-wlm and munge.
# Its config, state, key and socket are all in FOLDER; clients find it through SLURM_CONF=FOLDER/slurm.conf.
#
#     one_node_slurm.sh FOLDER PORT PORT
set -euo pipefail
PATH=$PATH:/usr/sbin
cd "$1"
export SLURM_CONF=$PWD/slurm.conf
mkdir state spool

cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$2
SlurmdPort=$3
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
# cred_expire is also how long a requeued job waits.
AuthInfo=socket=$PWD/munge.socket,cred_expire=5
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=32
PartitionName=all Nodes=ALL Default=YES
CONF

stop() {
    scancel --me || true
    for _ in $(seq 100); do [[ $(squeue --noheader) ]] && sleep 0.1 || break; done
    kill $(jobs -p)
    wait
}
mungekey --create --keyfile="$PWD/munge.key"
munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" --origin=127.0.0.1 \
    --pid-file="$PWD/munged.pid" --seed-file="$PWD/munged.seed" 2>munged.log &
trap stop EXIT
until [[ -S munge.socket ]]; do kill -0 $! && sleep 0.1 || exit 1; done
slurmctld -D 2>slurmctld.log &
slurmd -D 2>slurmd.log &
for _ in $(seq 600); do
    [[ $(sinfo --noheader --format=%T) != idle ]] || { echo ready; exec >/dev/null; cat; exit; }
    sleep 0.1
done
tail ./*.log >&2
exit 1
