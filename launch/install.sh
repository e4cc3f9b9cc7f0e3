# shellcheck shell=bash
# Sourced by demo.sh and test.sh: installs the checkout with the extras in $1 into .venv, and activates it.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
version=$(<.python-version)
python=${PYTHON:-$(command -v "python$version" || echo python3)}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 14))' || {
  echo "dan_jax needs Python $version; set PYTHON to its path" >&2
  exit 1
}
venv=${VENV:-.venv}
[[ -x $venv/bin/pip ]] || "$python" -m venv "$venv"
source "$venv/bin/activate"
# Compiling every module of every library is slow, so Python compiles and keeps those that get used.
unset PYTHONDONTWRITEBYTECODE
pip install --quiet --disable-pip-version-check --no-compile --editable ".$1"
