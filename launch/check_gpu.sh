#!/usr/bin/env bash
# Checks this checkout on a GPU, and writes runs/gpu_check.md. It needs no data set.
#   launch/check_gpu.sh [--cpu] [--report=FILE] [--steps=N] [--size=PIXELS]
# --cpu is a cut-down form for machines with no GPU. CUDA=cuda12 picks the older libraries.
set -euo pipefail
extras="[test,${CUDA:-cuda13}]"
# Naming the platform makes a broken CUDA installation an error, not a slow run on the CPU.
export JAX_PLATFORMS=cuda,cpu
if [[ " $* " == *" --cpu "* ]]; then
  extras="[test]"
  JAX_PLATFORMS=cpu
fi
source "$(dirname "$0")/install.sh" "$extras"
# PyTorch brings CUDA libraries of its own, which may clash with JAX's, so it gets its own environment.
torch_python=$(command -v python)
if ! python -c "import torch" 2>/dev/null; then
  python -m venv runs/torch
  runs/torch/bin/pip install --quiet --disable-pip-version-check torch numpy
  torch_python=runs/torch/bin/python
fi
python -m benchmarks.gpu_check --torch_python="$torch_python" "$@"
