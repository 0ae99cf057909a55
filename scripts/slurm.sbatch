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
#SBATCH --signal=TERM@120
#SBATCH --requeue
set -euo pipefail

stages=(--stages "member-$SLURM_ARRAY_TASK_ID")
[ "${3:-}" = rest ] && stages=()
srun uqrecon-train fit paper-unet --data "$1" -o "$2" \
    --devices "$SLURM_NTASKS_PER_NODE" --nodes "$SLURM_NNODES" "${stages[@]}"
