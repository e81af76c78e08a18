#!/usr/bin/env bash
# One bert-jax command on one node, over all of its GPUs:
#
#     sbatch --gres=gpu:4 --time=12:00:00 launch/job.sbatch sweep --experiment=mask_rate ... --workdir=runs/s
#
# Two minutes before the time limit the run gets SIGTERM, and saves. Submitting the same line again resumes it.
#
#SBATCH --job-name=bert-jax
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --signal=B:TERM@120

exec bert-jax "$@"
