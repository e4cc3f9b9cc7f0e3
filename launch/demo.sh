#!/usr/bin/env bash
# Installs into .venv and runs the demo, which writes to runs/demo.
set -euo pipefail
source "$(dirname "$0")/install.sh" ""
python -m dan_jax.demo "$@"
