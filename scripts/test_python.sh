#!/usr/bin/env bash
# Tests the Python package on the library in a build folder, with NumPy and pytest in an environment
# of their own. The tests that need PyTorch skip there: test_pytorch.sh runs those.
#
#   scripts/test_python.sh [BUILD_FOLDER]
set -euo pipefail
cd "$(dirname "$0")/.."

build=$(realpath "${1:-build}")
venv=$build/test-venv

if ! "$venv/bin/python" -c 'import ml_dtypes, numpy, pytest' 2>/dev/null; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile 'numpy>=2.1' ml_dtypes pytest
fi
ASSAY_LIBRARY=$build/libassay.so ASSAY_CACHE=$build/cache ASSAY_TUNING='' "$venv/bin/pytest" --quiet
