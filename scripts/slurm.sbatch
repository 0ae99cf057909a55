#!/usr/bin/env bash
# A sample job array: five jobs of four GPUs each train the five members of one run.
#   sbatch scripts/slurm.sbatch DATA MODEL                 the members
#   sbatch --array=0 scripts/slurm.sbatch DATA MODEL rest   afterwards: all other stages, and calibration
#SBATCH --job-name=uqrecon
#SBATCH --array=0-4
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=48:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# SLURM does not requeue a job at its time limit, so the job asks for that three minutes before.
# Requeuing sends the ranks SIGTERM, on which they write a checkpoint.
trap 'scontrol requeue "$SLURM_JOB_ID"; wait' USR1

stages=(--stages "member-$SLURM_ARRAY_TASK_ID")
[ "${3:-}" = rest ] && stages=()
# In the background, because bash runs no trap while it waits for a command in the foreground.
srun uqrecon-train fit paper-unet --data "$1" -o "$2" \
    --devices "$SLURM_NTASKS_PER_NODE" --nodes "$SLURM_NNODES" "${stages[@]}" &
wait $!
