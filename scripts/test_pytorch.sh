#!/usr/bin/env bash
# Runs every file of tests that needs PyTorch: those under python/tests and tests/conformance that
# have `importorskip("torch")`. They need no GPU. Run `make test` first.
#
#   scripts/test_pytorch.sh [BUILD_FOLDER [OPTION OF pytest ...]]
#   scripts/test_pytorch.sh --install [BUILD_FOLDER]      only installs
#
# PyTorch, Triton and the rest take 5 GB in the build folder, unless $ASSAY_TORCH_PYTHON names a
# Python that has them.
set -euo pipefail
cd "$(dirname "$0")/.."

only_installs=false
if [[ ${1:-} == --install ]]; then
    only_installs=true
    shift
fi
build=$(realpath "${1:-build}")
venv=$build/pytorch-venv
# Pinned, so that a new release cannot fail code that did not change.
packages=(torch==2.11.0 triton==3.6.0 transformers==5.27.1 tokenizers==0.23.3 gguf==0.19.0
    distributed==2026.11.0 numpy ninja pytest)

if [[ -z ${ASSAY_TORCH_PYTHON:-} && $(cat "$venv/installed" 2>/dev/null) != "${packages[*]}" ]]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-cache-dir \
        "${packages[@]}"
    echo "${packages[*]}" >"$venv/installed"
fi
unset PYTHONDONTWRITEBYTECODE # many tests start a Python, and PyTorch takes seconds to compile
python=${ASSAY_TORCH_PYTHON:-$venv/bin/python}
"$python" -c 'import torch, triton' # or every test would skip, and so pass
if $only_installs; then
    exit
fi

export ASSAY_BUILD=$build ASSAY_LIBRARY=$build/libassay.so ASSAY_CACHE=$build/cache ASSAY_TUNING=
PATH=$(dirname "$python"):$PATH # for ninja
# Each folder has a conftest.py of its own, so they cannot share a run. Status 5 means that the
# options chose none of a folder's tests.
status=0
for folder in python/tests tests/conformance; do
    mapfile -t files < <(grep -rlF --include='test_*.py' 'importorskip("torch")' "$folder" | sort)
    "$python" -m pytest --quiet "${files[@]}" "${@:2}" || (($? == 5 && $# > 1)) || status=1
done
exit "$status"
