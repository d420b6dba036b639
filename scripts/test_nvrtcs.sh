#!/usr/bin/env bash
# Compiles the CUDA kernels for Hopper with each NVRTC that set-up can install, and for each other
# generation of GPU with one of them, or with --all with both. It needs no GPU.
#
#   scripts/test_nvrtcs.sh [BUILD [--all]]    once the tests have been built there
set -euo pipefail
cd "$(dirname "$0")/.."

build=${1:-build}
libraries=$(scripts/setup.sh nvrtcs)
while read -r library; do
    echo "With $library"
    case ${2:-$library} in
    --all) gpus=(120 100 90 89 86 80) ;;
    *.12) gpus=(90 89 120) ;;
    *.13) gpus=(90 80 86 100) ;;
    *) echo "usage: scripts/test_nvrtcs.sh [BUILD [--all]]" >&2 && exit 2 ;;
    esac
    ASSAY_NVRTC=$library ASSAY_CACHE=$build/cache "$build/tests/test_cuda_compile" --gpus "${gpus[@]}"
    if [[ $library == *.13 || ${2:-} == --all ]]; then # every style of resident kernel, or just one
        ASSAY_NVRTC=$library ASSAY_COMPILE_ALL=1 "$build/tests/test_cuda_chains"
    else
        ASSAY_NVRTC=$library "$build/tests/test_cuda_chains"
    fi
done <<<"$libraries"
