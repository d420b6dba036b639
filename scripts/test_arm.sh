#!/usr/bin/env bash
# Builds for aarch64, and checks the CPU's kernels under qemu: on a core with the dot-product
# extension, then on one without, and on both at the ends of the integers' ranges. It also runs the
# named tests; by default, that a tiny model's rows have the same bits alone and together.
#
#   scripts/test_arm.sh [test_api_same_bits ...]
set -euo pipefail
cd "$(dirname "$0")/.."

build="build-arm"
tests=("${@:-test_model_same_bits}")
# The quick cases leave out some types, and some shapes of tile.
products=("m=1,7,15" n=20 k=256 "w=q4_0,q4_1,q5_0,q5_1,q8_0,q4_k,q5_k,q6_k,q2_k,q3_k,mxfp4,iq4_nl,iq4_xs"
    math=fast)

emulate() {
    ASSAY_TUNING='' ASSAY_TEST_DEVICE=cpu qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "$1" \
        "$build/$2" "${@:3}"
}

# Prints only the failures and the totals, and keeps the rest for `expect`.
check_on() {
    emulate "$1" assay check "${@:2}" --device cpu | tee "$build/check.log" |
        grep -v ' pass  \| skip  '
}

expect() {
    grep -q "$1" "$build/check.log" || {
        echo "test_arm: no line of $build/check.log matches '$1'" >&2
        exit 1
    }
}

scripts/setup.sh arm
cmake -S . -B "$build" --log-level=WARNING -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake \
    -DASSAY_WERROR=ON -DASSAY_TESTS=ON
cmake --build "$build" --parallel "${JOBS:-2}" --target assay_command test_cpu_extremes "${tests[@]}" |
    sed '/ Building C \| Built target /d'

check_on neoverse-n1 --quick
expect 'int8_neon_dotprod .* pass '
check_on neoverse-n1 matmul/int8_neon_dotprod "${products[@]}"
for test in test_cpu_extremes "${tests[@]}"; do
    emulate neoverse-n1 "tests/$test"
done

emulate cortex-a53 tests/test_cpu_extremes
check_on cortex-a53 matmul "${products[@]}"
expect '(NEON)'
expect 'int8_neon .* pass '
emulate cortex-a53 assay check matmul/int8_neon_dotprod m=1 n=16 k=32 w=q4_0 math=fast --device cpu \
    >"$build/check.log" 2>&1 || true # nothing ran, which is no pass
expect 'skip  *needs the dot-product extension'
