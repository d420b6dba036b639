#!/usr/bin/env bash
# Runs the team of threads under ThreadSanitizer. With --all, it builds everything that way, and also
# runs the CPU's kernels, the model loader and callers on several threads.
set -euo pipefail
cd "$(dirname "$0")/.."

build="build-thread"
export TSAN_OPTIONS=halt_on_error=1 ASSAY_TEST_DEVICE=cpu ASSAY_WGPU=/dev/null ASSAY_TUNING=

if [[ $# -gt 1 || ${1:---all} != --all ]]; then
    echo "usage: scripts/test_races.sh [--all]" >&2
    exit 2
fi

# Older versions of the sanitizer cannot start where addresses are as random as recent Linux makes them.
run() {
    if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

mkdir -p "$build"
"${CC:-cc}" -fsanitize=thread -g -O1 -D_GNU_SOURCE -Iinclude -Isrc -Itests -o "$build/test_team" \
    tests/{base/test_team,support/testing}.c src/base/{c_locale,cgroup,error,machine_linux,team,text}.c \
    -lcmocka -lm -pthread
run "$build/test_team"
[[ $# -gt 0 ]] || exit 0

tests=(test_cpu test_cpu_threads test_api_threads)
cmake -S . -B "$build" --log-level=WARNING -DASSAY_TESTS=ON -DASSAY_SANITIZE=thread
cmake --build "$build" --parallel "${JOBS:-2}" --target assay_command "${tests[@]}"
for test in "${tests[@]}"; do
    run "$build/tests/$test"
done
for threads in 3 8; do
    run "$build/assay" check --quick --device cpu --threads "$threads" | tail -n 1
done
