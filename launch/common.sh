# shellcheck shell=bash
# Sourced by the launchers: --dry-run, usage and quoting.
set -euo pipefail
python=${PYTHON:-python3}
dry_run=false
if [[ ${1:-} == --dry-run ]]; then
  dry_run=true
  shift
fi

# Prints the comment at the top of the launcher, and exits.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

# Prints its arguments as one line that any POSIX shell splits back into the same words.
quote() {
  local word line="" escaped="'\\''"
  for word; do
    [[ $word =~ ^[A-Za-z0-9_./:=,@+-]+$ ]] || word="'${word//\'/$escaped}'"
    line+=" $word"
  done
  printf '%s\n' "${line# }"
}

run() {
  if $dry_run; then quote "$@"; else "$@"; fi
}
