#!/usr/bin/env bash
# Trains on several GPUs of this machine, in one process. Needs a cuda extra.
#   launch/gpus.sh [--dry-run] 0,1,2,3 --config=... --data_dir=... --workdir=...
source "$(dirname "$0")/common.sh"
[[ $# -ge 2 && $1 != -* ]] || usage
gpus=$1
shift

# Naming the platform makes a broken CUDA installation an error, not a slow run on the CPU.
run exec env CUDA_VISIBLE_DEVICES="$gpus" JAX_PLATFORMS=cuda,cpu "$python" -m dan_jax.main "$@"
