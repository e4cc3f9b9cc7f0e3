#!/usr/bin/env bash
# Submits a Slurm job with one process for each GPU. Needs a cuda extra, and folders that all nodes see.
#   launch/slurm.sh [--dry-run] NODES GPUS_EACH --config=... --data_dir=... --workdir=...
# CORES sets the cores for each GPU (default 8). sbatch reads SBATCH_PARTITION, SBATCH_ACCOUNT and SBATCH_TIMELIMIT.
source "$(dirname "$0")/common.sh"
[[ $# -ge 3 && $1 =~ ^[1-9][0-9]*$ && $2 =~ ^[1-9][0-9]*$ ]] || usage
nodes=$1 gpus=$2 cores=${CORES:-8}
shift 2

# srun does not inherit --cpus-per-task from sbatch in every release.
# Naming the platform makes a GPU that fails to start an error, not a slow run on the CPU.
step=$(quote env JAX_PLATFORMS="${JAX_PLATFORMS:-cuda,cpu}" srun --cpus-per-task="$cores" --kill-on-bad-exit=1 \
  "$python" -m dan_jax.main --config.train.threads="$cores" "$@" --config.train.hosts.detect=true)
# SIGTERM two minutes before the time limit makes the run save, and a requeued job resumes.
run sbatch --job-name=dan-jax --nodes="$nodes" --ntasks-per-node="$gpus" --gpus-per-node="$gpus" \
  --cpus-per-task="$cores" --signal=TERM@120 --requeue --open-mode=append --wrap="$step"
