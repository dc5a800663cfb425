# Sourced by the other scripts. Makes .venv if it is missing or out of date, and sets $root and $venv.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

set_up() {
  local python candidate stamp
  stamp="$root $(cksum <"$root/pyproject.toml")"
  [ "$(cat "$venv/difftwin-stamp" 2>/dev/null)" = "$stamp" ] && return
  for candidate in "${PYTHON:-}" python3 python3.14 python3.13 python3.12 python3.11; do
    if [ -n "$candidate" ] && "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      python=$candidate
      break
    fi
  done
  [ -n "${python:-}" ] || { echo "difftwin needs Python 3.11 or later; install it, or set PYTHON" >&2; exit 2; }
  echo "Setting up $venv, which takes a minute the first time." >&2
  "$python" -m venv --clear "$venv" >&2 || { echo "On Debian, venv needs: apt-get install python3-venv" >&2; exit 2; }
  "$venv/bin/python" -m pip install --quiet --editable "${root}[test]" >&2 </dev/null || exit 2
  echo "$stamp" >"$venv/difftwin-stamp"
}
set_up
