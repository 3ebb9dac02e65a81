#!/bin/sh
# Make .venv with the Python in .python-version, and install the package with the extras given.
set -eu
cd "$(dirname "$0")/.."
version=$(cat .python-version)

has_required_version() {
    "$1" --version 2>/dev/null | grep -qF "Python $version."
}

find_python() {
    for candidate in "python$version" python3 "$(uv python find "$version" 2>/dev/null || true)"; do
        if has_required_version "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    echo "Python $version is needed. Install it, or name it: PYTHON=/path/to/python make" >&2
    return 1
}

if ! has_required_version .venv/bin/python; then
    python=${PYTHON:-$(find_python)}
    "$python" -m venv --clear .venv
fi
.venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"
