#!/usr/bin/env bash
# Checks the WebGPU kernels in software, on two releases of lavapipe: the quick cases under
# WebGPU's default limits on the system's, then every case on a recent one, which is much faster.
# It prints only the failures and the totals.
#
#   scripts/check_webgpu.sh [BUILD_FOLDER [quick | whole [OPTION ...]]]
set -euo pipefail
cd "$(dirname "$0")/.."

assay=${1:-build}/assay
part=${2:-}
if [[ ! $part =~ ^(quick|whole|)$ ]]; then
    echo "usage: $0 [BUILD_FOLDER [quick | whole [OPTION ...]]]" >&2
    exit 2
fi
system=$(compgen -G '/usr/share/vulkan/icd.d/lvp_icd*.json' | paste -sd :)

check_on() {
    VK_DRIVER_FILES=$1 "$assay" check --device webgpu "${@:2}" |
        grep -v ' pass  \| skip  \|; a teaching variant'
}

if [[ $part != whole ]]; then
    check_on "$system" --quick --default-limits
    # No quick case is large enough for the tiles that GPUs with fewer registers get.
    check_on "$system" matmul/register_tiles m=1030 n=1030 k=16,20 data=normal --default-limits
fi
if [[ $part != quick ]]; then
    recent=$(scripts/setup.sh lavapipe)
    check_on "${recent:-$system}" "${@:3}"
fi
