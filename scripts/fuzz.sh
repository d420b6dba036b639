#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, under ASan and UBSan. It needs Clang, and what `make test` does.
#
#   scripts/fuzz.sh SECONDS [TARGET ...]    that long for each; with no target, all of them
#
# A corpus, a log and any failing input for each target are kept in build-fuzz/findings/. To replay:
# build-fuzz/tests/fuzzer --target=TARGET FILE
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 SECONDS [TARGET ...]" >&2
    exit 2
fi
seconds=$1 targets=("${@:2}") fuzzer=build-fuzz/tests/fuzzer findings=build-fuzz/findings

cmake -S . -B build-fuzz --log-level=WARNING -DCMAKE_C_COMPILER=clang -DASSAY_TESTS=ON \
    -DASSAY_FUZZ=ON -DASSAY_SANITIZE=address,undefined,float-cast-overflow
cmake --build build-fuzz --parallel "${JOBS:-2}" --target fuzzer
((${#targets[@]})) || read -rd '' -a targets < <("$fuzzer") || true

status=0
for target in "${targets[@]}"; do
    mkdir -p "$findings/$target"
    if ASSAY_TUNING='' "$fuzzer" --target="$target" "$findings/$target" -max_len=16384 -timeout=60 \
        -max_total_time="$seconds" -artifact_prefix="$findings/$target-" \
        >"$findings/$target.log" 2>&1; then
        echo "$target: $(tail -n 1 "$findings/$target.log")"
    else
        echo "$target: FAILED; see $findings/$target.log"
        status=1
    fi
done
exit "$status"
