#!/usr/bin/env bash
# One part of a job in each task of a SLURM array. Each has its own private Ray; the last to end writes the manifest.
#
#   dataforge fetch    # first, where there is a network
#   sbatch scripts/clusters/slurm-array.sh --kind voronoi --styles paintings/ --input cityscapes/ --output out/voronoi
#
# After a failure, submit the whole array again: finished parts end at once.
#SBATCH --job-name=dataforge
#SBATCH --array=0-7
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

exec dataforge generate "$@" --part "$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))/$SLURM_ARRAY_TASK_COUNT"
