#!/usr/bin/env bash
# A Ray cluster over a SLURM allocation, for one job.
#
#   sbatch scripts/clusters/slurm-ray.sh --kind eed --input cityscapes/ --output out/eed
#
# Unlike dataforge's private Ray, this one listens on the cluster's network, behind a token, and `ray start --head`
# asks the cloud metadata addresses where it runs. If that is not acceptable, use slurm-array.sh.
#SBATCH --job-name=dataforge
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=64
#SBATCH --mem=128G
#SBATCH --time=04:00:00
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${nodes[0]}:$port

# Ray would count each node's whole hardware, not the allocation.
start() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" ray start --block \
    --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --object-store-memory=200000000 "${@:2}" &
}
start "${nodes[0]}" --head --port="$port" --include-dashboard=false
timeout 120 bash -c 'until ray status --address "$1" >/dev/null 2>&1; do sleep 2; done' - "$address"
for node in "${nodes[@]:1}"; do start "$node" --address="$address"; done

# Nodes are used as they join. SLURM ends them with the job.
dataforge generate "$@" --address "$address"
