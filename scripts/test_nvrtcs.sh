#!/usr/bin/env bash
# Compiles the CUDA kernels for each generation of GPU, with each NVRTC that set-up can install. It
# needs no GPU.
#
#   scripts/test_nvrtcs.sh [BUILD]    once the tests have been built there
set -euo pipefail
cd "$(dirname "$0")/.."

build=${1:-build}
libraries=$(scripts/setup.sh nvrtcs)
while read -r library; do
    echo "With $library"
    ASSAY_NVRTC=$library ASSAY_CACHE=$build/cache "$build/tests/test_cuda_compile" --every-gpu
    ASSAY_NVRTC=$library ASSAY_COMPILE_ALL=1 "$build/tests/test_cuda_chains"
done <<<"$libraries"
