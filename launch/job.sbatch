#!/usr/bin/env bash
# The batch script of `bert-jax launch slurm`, whose --dry_run prints a whole sbatch line for it.
#
#     sbatch --signal=TERM@120 OPTIONS job.sbatch MOST_REQUEUES 'exec bert-jax pretrain ...'
#
#SBATCH --requeue
#SBATCH --open-mode=append

export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}  # srun does not inherit it

# The command is one quoted word, for srun would split its arguments at a lone colon.
srun --export=ALL bash -c "$2"
status=$?

# 143: the run saved and stopped on SIGTERM, which comes before the time limit or a pre-emption.
if ((status == 143 && ${SLURM_RESTART_COUNT:-0} >= $1)); then
    echo "Stopped after $1 requeues. Launch the same line to go on." >&2
elif ((status == 143)); then
    # One task of an array has the id of the whole array, so name the task. Incomplete leaves a cancelled job alone.
    job=$SLURM_JOB_ID
    [[ -z ${SLURM_ARRAY_JOB_ID:-} ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
    scontrol requeue Incomplete "$job"
fi
exit $status
