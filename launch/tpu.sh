#!/usr/bin/env bash
# Copies this checkout to every host of an existing Cloud TPU slice, installs it, and trains there.
#   launch/tpu.sh [--dry-run] TPU_NAME ZONE --config=configs/... --data_dir=gs://... --workdir=gs://...
source "$(dirname "$0")/common.sh"
[[ $# -ge 3 && $1 != -* && $2 != -* ]] || usage
name=$1 zone=$2
shift 2
cd "$(dirname "$0")/.."

on_every_host() {
  run gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$1"
}

on_every_host "mkdir -p dan-jax"
run gcloud compute tpus tpu-vm scp dan_jax sort_jax configs setup.cfg pyproject.toml README.md "$name:dan-jax/" \
  --recurse --zone="$zone" --worker=all
# uv brings its own Python, since a TPU image's may be older than ours.
on_every_host "cd dan-jax && python3 -m pip install --quiet --upgrade --target .uv uv \
&& .uv/bin/uv venv --allow-existing --python 3.14 && .uv/bin/uv pip install --editable '.[tpu,tfds]'"
# When a connection drops, gcloud runs its command again on that worker alone. The marker refuses such a repeat,
# and the lock refuses any launch while an earlier one still runs.
marker=launches/$(date +%s)-$$-$RANDOM
# Naming the platform makes a TPU that fails to start an error, not a slow run on the CPU.
train=$(quote env JAX_PLATFORMS=tpu,cpu .venv/bin/python -m dan_jax.main "$@" --config.train.hosts.detect=true)
on_every_host "cd dan-jax && mkdir -p launches && mkdir $marker && flock --nonblock launches/lock $train"
