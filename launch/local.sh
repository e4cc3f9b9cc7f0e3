#!/usr/bin/env bash
# Rehearses a multi-host run with several CPU processes on this machine.
#   launch/local.sh [--dry-run] PROCESSES DEVICES_EACH --config=... --data_dir=... --workdir=...
# PORT sets the coordinator's port on 127.0.0.1 (default 29500).
source "$(dirname "$0")/common.sh"
[[ $# -ge 3 && $1 =~ ^[1-9][0-9]*$ && $2 =~ ^[1-9][0-9]*$ ]] || usage
count=$1 devices=$2
shift 2

# Background processes ignore Ctrl-C, so they are asked to save and stop.
trap 'kill $(jobs -p) 2>/dev/null || true' INT TERM
pids=()
for ((index = 0; index < count; index++)); do
  command=(env JAX_PLATFORMS=cpu JAX_NUM_CPU_DEVICES="$devices" "$python" -m dan_jax.main "$@"
    --config.train.hosts.coordinator="127.0.0.1:${PORT:-29500}"
    --config.train.hosts.count="$count" --config.train.hosts.index="$index")
  if $dry_run; then quote "${command[@]}"; else "${command[@]}" & pids+=($!); fi
done
$dry_run && exit

status=0
for pid in "${pids[@]}"; do
  while kill -0 "$pid" 2>/dev/null; do wait "$pid" || true; done  # A signal cuts `wait` short.
  wait "$pid" || status=$?
done
exit "$status"
