#!/usr/bin/env bash
# Runs the team of threads and the server under ThreadSanitizer, after `make`. With --all, it builds
# everything that way, and also runs the CPU's kernels, the model loader and callers on several threads.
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

test_server() {
    ASSAY_COMMAND=$1 run python3 -B tests/serve/serve_guards.py
    ASSAY_COMMAND=$1 ASSAY_TEST_REQUESTS=1000 run python3 -B tests/serve/serve_crowd.py
}

mkdir -p "$build"
"${CC:-cc}" -fsanitize=thread -g -O1 -D_GNU_SOURCE -Iinclude -Isrc -Itests -o "$build/test_team" \
    tests/{base/test_team,support/testing}.c src/base/{c_locale,cgroup,error,machine_linux,team,text}.c \
    -lcmocka -lm -pthread
run "$build/test_team"

if [[ $# -eq 0 ]]; then
    # What the server's threads run is compiled again. The rest, which one thread runs, is build/'s.
    mapfile -t objects < <(find build/CMakeFiles/assay_command.dir -name '*.o' ! -name serve.c.o)
    read -ra needs < <(pkg-config --cflags --libs jansson libpcre2-8 libutf8proc)
    "${CC:-cc}" -fsanitize=thread -g1 -std=c11 -D_GNU_SOURCE -Iinclude -Isrc -Icli -Ibuild/tables \
        -o "$build/server" cli/commands/serve.c src/serve/{,api/}*.c src/engine/batching/*.c \
        src/model/text/{,jinja/,reply/}*.c src/base/{c_locale,error,text}.c \
        "${objects[@]}" build/libassay_tools.a "${needs[@]}" -lm -ldl -pthread
    test_server "$build/server"
    exit
fi

tests=(test_cpu test_cpu_threads test_api_threads)
cmake -S . -B "$build" --log-level=WARNING -DASSAY_TESTS=ON -DASSAY_SANITIZE=thread
cmake --build "$build" --parallel "${JOBS:-2}" --target assay_command "${tests[@]}"
for test in "${tests[@]}"; do
    run "$build/tests/$test"
done
test_server "$build/assay"
for threads in 3 8; do
    run "$build/assay" check --quick --device cpu --threads "$threads" | tail -n 1
done
