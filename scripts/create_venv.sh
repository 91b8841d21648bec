#!/bin/sh
# Usage: create_venv.sh DIRECTORY
#
# Create a virtual environment with the Python version of .python-version. The interpreter is
# $PYTHON if set, or else one on PATH, under pyenv or under uv, or else a download from conda-forge.
set -eu
venv_directory=$1
checkout=$(cd "$(dirname "$0")/.." && pwd)
version=$(tr -d '\r' <"$checkout/.python-version")
download_prefix="$checkout/.venv-python"

has_version() {
  "$1" -c "import ensurepip, sys; sys.exit(not sys.version.startswith('$version.'))" 2>/dev/null
}

find_python() {
  for candidate in "python$version" python3 \
    "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$version"*/bin/python3 \
    "$(uv python find --system "$version" 2>/dev/null)" "$download_prefix/bin/python3"; do
    if has_version "$candidate"; then
      printf '%s\n' "$candidate"
      return
    fi
  done
  return 1
}

# Use the installer that downloads CmdStan. It needs only py-rattler, and any recent python3.
download_python() (
  temporary_directory=$(mktemp -d)
  trap 'rm -rf "$temporary_directory"' EXIT
  # In the checkout, pyenv's python3 fails if .python-version is not installed.
  cd "$temporary_directory" || exit
  python3 -m venv bootstrap &&
    bootstrap/bin/python -m pip install --quiet py-rattler &&
    PYTHONPATH="$checkout" bootstrap/bin/python -m dbp_cv.inference.stan.conda_installer \
      "$download_prefix" "python=$version"
)

if [ -n "${PYTHON:-}" ]; then
  python=$PYTHON
elif has_version "$venv_directory/bin/python"; then
  exit 0
elif ! python=$(find_python); then
  echo "Downloading Python $version from conda-forge into $download_prefix" >&2
  if ! download_python >/dev/null 2>&1 || ! python=$(find_python); then
    rm -rf "$download_prefix"
    echo "error: install Python $version with its venv module, or run make PYTHON=/path/to/it" >&2
    exit 1
  fi
fi

# Without --clear, an existing environment would keep its links to another interpreter.
if [ -f "$venv_directory/pyvenv.cfg" ]; then
  "$python" -m venv --clear "$venv_directory"
else
  "$python" -m venv "$venv_directory"
fi
