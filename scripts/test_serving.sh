#!/usr/bin/env bash
# Tests `assay serve` with the official `openai` client, behind nginx, and under a crowd of clients.
# It installs nginx, and the client in an environment of its own. It is for Linux.
#
#   scripts/test_serving.sh [BUILD_FOLDER]
set -euo pipefail
cd "$(dirname "$0")/.."

build=$(realpath "${1:-build}")
venv=$build/serving-venv
client=openai==3.77.0

scripts/setup.sh serving
if [[ $(cat "$venv/installed" 2>/dev/null) != "$client" ]]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "$client"
    echo "$client" >"$venv/installed"
fi
export ASSAY_COMMAND=$build/assay ASSAY_CACHE=$build/cache ASSAY_TUNING=
for name in openai behind_nginx crowd; do
    "$venv/bin/python" -B -W ignore::DeprecationWarning "tests/serve/serve_$name.py"
done
