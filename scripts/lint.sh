#!/usr/bin/env bash
# Runs every formatter's check and every linter, and fails if any of them did. `make lint` installs
# the tools and configures the build folder, whose compile commands clang-tidy reads.
#
#   scripts/lint.sh [BUILD_FOLDER]
set -euo pipefail
cd "$(dirname "$0")/.."

build=${1:-build}
venv=$build/lint-venv
# Pinned, so that a new release cannot fail code that did not change. NumPy is here for its types.
python_tools=(ruff==0.17.8 mypy==2.5.0 'numpy<2.5')
# How many states of one function the static analyzer may visit. Most functions need fewer. Clang's
# own limit, 225000, makes the whole run four times as long.
analyzer_states=${ANALYZER_STATES:-20000}

failed=()
check() {
    echo "lint: $1"
    "${@:2}" || failed+=("$1")
}

# The project's own files whose names match a regular expression, each ended by a zero byte.
files_matching() {
    find . \( -path './build*' -o -path "./$build" -o -name '.?*' \) -prune -o \
        -type f -regextype posix-extended -regex "$1" -print0
}

format_c() {
    files_matching '.*\.(c|h|cu|cuh)' | xargs -0 clang-format --dry-run --Werror
}

# Only the files that this machine's build compiles, and not those that it generates. The
# commands may be for GCC, some of whose warning options Clang does not know.
tidy_c() {
    sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' "$build/compile_commands.json" | grep -Ev '/(embedded|tables)/' |
        xargs -d '\n' -P "${JOBS:-2}" -n 4 clang-tidy -p "$build" --quiet \
            --extra-arg={-Wno-unknown-warning-option,-Xclang,-analyzer-config,-Xclang} \
            --extra-arg="max-nodes=$analyzer_states" 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
}

# The files that only aarch64 compiles, if `scripts/setup.sh arm` has installed its headers.
tidy_arm() {
    files_matching "$1" |
        xargs -0 -P "${JOBS:-2}" -I {} clang-tidy --quiet {} -- --target=aarch64-linux-gnu \
            "${@:2}" -std=c11 -D_GNU_SOURCE -Iinclude -I"$PWD/src" -I"$build/tables" \
            -Xclang -analyzer-config -Xclang "max-nodes=$analyzer_states" 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
}

tidy_neon() {
    tidy_arm '.*/cpu/(arm/.*neon|levels)\.c' &&
        tidy_arm '.*/cpu/arm/.*dotprod\.c' -DLEVEL_DOTPROD -march=armv8.2-a+dotprod
}

if [[ $(cat "$venv/installed" 2>/dev/null) != "${python_tools[*]}" ]]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "${python_tools[@]}"
    echo "${python_tools[*]}" >"$venv/installed"
fi

check clang-format format_c
check includes scripts/check_includes.py
check shellcheck shellcheck scripts/*.sh tests/install/*.sh cli/completion/*.bash .ci/run
check "ruff check" "$venv/bin/ruff" check --quiet .
check "ruff format" "$venv/bin/ruff" format --quiet --diff .
check mypy "$venv/bin/mypy" --strict --ignore-missing-imports --no-error-summary \
    python/assay scripts
check clang-tidy tidy_c
if [[ -d /usr/aarch64-linux-gnu/include ]]; then
    check "clang-tidy for aarch64" tidy_neon
fi

if ((${#failed[@]})); then
    printf 'lint: %s failed\n' "${failed[@]}" >&2
    exit 1
fi
