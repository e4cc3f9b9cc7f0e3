#!/usr/bin/env bash
# Installs into .venv and runs every check. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/install.sh" "[test]"
ruff check .
ruff format --check .
mypy
pytest --numprocesses=2 --dist=loadfile "$@"
