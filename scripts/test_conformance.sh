#!/usr/bin/env bash
# Compares the tokenizers and the reading of config.json with Hugging Face's, and what `assay quantize`
# writes with the gguf package and, if it is on the PATH, with llama.cpp. Run `make test` first. It
# downloads two tokenizers.
#
#   scripts/test_conformance.sh [BUILD_FOLDER [OPTION OF pytest ...]]
set -euo pipefail
cd "$(dirname "$0")/.."

build=$(realpath "${1:-build}")
venv=$build/conformance-venv
# Pinned, so that a new release cannot fail code that did not change.
packages=(tokenizers==0.23.3 transformers==5.27.1 gguf==0.19.0 jinja2 pytest)

if [[ $(cat "$venv/installed" 2>/dev/null) != "${packages[*]}" ]]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "${packages[@]}"
    echo "${packages[*]}" >"$venv/installed"
fi
ASSAY_BUILD=$build ASSAY_TUNING='' "$venv/bin/pytest" --quiet tests/conformance "${@:2}"
