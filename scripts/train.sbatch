#!/usr/bin/env bash
# sbatch scripts/train.sbatch CONFIG RUN_DIRECTORY
# Two minutes before the time limit the job saves and requeues itself, until training is finished.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
srun allentrain train "$1" -s "$2" --recover
