#!/usr/bin/env bash
# Packs a build, and uses it from another folder in each way that docs/install.md gives. Run
# `make test` and `scripts/setup.sh consumers` first. With --deb it also installs the .deb in the
# system, as root or with sudo, and removes it again.
#
#   scripts/test_install.sh [BUILD_FOLDER [--deb]]
set -euo pipefail
cd "$(dirname "$0")/.."

project=$PWD build=$(realpath "${1:-build}") consumer=$PWD/tests/install/consumer
scratch=$(mktemp -d)
as_root=(env "PATH=$PATH:/usr/sbin:/sbin") has_deb=false # dpkg insists on finding ldconfig
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
trap 'rm -rf "$scratch"; ! $has_deb || "${as_root[@]}" dpkg --purge assay' EXIT
export ASSAY_CACHE=$scratch/cache ASSAY_TUNING=''
unset ASSAY_LIBRARY PYTHONPATH LD_LIBRARY_PATH CMAKE_BUILD_TYPE CFLAGS
unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE # which a hook is given, for the project's repository
cd "$scratch"

step() {
    echo "install: $1"
}

fail() {
    echo "install: $1" >&2
    exit 1
}

quietly() {
    "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" && fail "this failed: $*"; }
}

# The main job, for the command $1 and the examples that were installed with it.
use_command() {
    local examples=${1%/bin/*}/share/doc/assay/examples
    quietly "$1" bench rms_norm rows=4 dim=64 --device cpu --once --json results.json
    grep -q '"status": "pass"' results.json || fail "no result passed"
    quietly "$1" run model --device cpu --threads 1 -n 4 -p Hello
    if [[ $("$build/assay" devices) == *webgpu:0* ]]; then
        quietly "$1" new rms_norm mine.wgsl
        quietly "$1" check mine.wgsl rows=4 dim=64 --device webgpu
        rm mine.wgsl
    fi
    if [[ -f $build/libassay_metal_simulator.so ]]; then
        quietly "$1" new rms_norm mine.metal
        quietly "$1" check mine.metal rows=4 dim=64
        rm mine.metal
    fi
    # A container may be set to leave out /usr/share/doc.
    [[ $1 == /usr/* || -f $examples/kernels/rms_norm.wgsl ]] || fail "the examples are missing"
}

# build_consumer FOLDER OPTION...
build_consumer() {
    quietly cmake -S "$consumer" -B "$1" -DMODEL="$scratch/model" "${@:2}"
    quietly cmake --build "$1" --parallel "${JOBS:-2}"
    quietly ctest --test-dir "$1" --output-on-failure --no-tests=error
}

step "packing"
quietly cpack --config "$build/CPackConfig.cmake" -B packages
TMPDIR=$scratch env -C "$project" "$build/tests/tiny_model" "$scratch/model"

step "the tarball"
prefix=$scratch/elsewhere
mkdir "$prefix" && tar --extract --strip-components 1 --directory "$prefix" --file packages/assay-*.tar.gz
libraries=$(dirname "$(find "$prefix" -name libassay.a)")
! grep -rlF -e "$project/src/" -e "$project/include" -e "$build" -e "$HOME/." "$prefix" ||
    fail "those name this machine's folders"
quietly "$project/tests/install/check_names.sh" "$libraries" "$prefix/include"
for name in libassay libassay_model libassay_harness; do
    [[ $(readelf -d "$libraries/$name.so") =~ soname:\ \[$name\.so\.[0-9.]+\] ]] || fail "$name has no SONAME"
done
! readelf -d "$libraries/libassay.so" | grep NEEDED | grep -vE 'lib(c|m|dl|pthread)\.so|ld-linux' ||
    fail "the kernel library needs more than the C library"
[[ -s $prefix/share/man/man1/assay.1 && -s $prefix/share/bash-completion/completions/assay ]] ||
    fail "the man page or completion is missing"
[[ -s $prefix/share/doc/assay/CHANGELOG.md ]] || fail "the changelog, which the manual links to, is missing"
quietly "$prefix/bin/assay-setup" --help
use_command "$prefix/bin/assay"

step "each header, alone"
for compiler in {gcc,clang}" -x c -std=c11" {g++,clang++}" -x c++ -std=c++"{11,20}; do
    # shellcheck disable=SC2086 # a command and its options
    $compiler -fsyntax-only -Wall -Wextra -pedantic-errors -Werror -Wno-unused-function \
        -I "$prefix/include" "$prefix"/include/assay/*.h
    source=$consumer/kernels.c # and the macros
    [[ $compiler != *++* ]] || source=$consumer/from_cxx.cpp
    # shellcheck disable=SC2086
    $compiler -fsyntax-only -Wall -pedantic-errors -Werror -U_GNU_SOURCE -I "$prefix/include" "$source"
done

step "find_package"
build_consumer found -DCMAKE_PREFIX_PATH="$prefix"

step "pkg-config"
for pair in kernels:assay model:assay-model harness:assay-harness; do
    for static in "" --static; do
        read -ra flags < <(PKG_CONFIG_PATH=$libraries/pkgconfig pkg-config $static --cflags --libs "${pair#*:}")
        [[ -n $static ]] || flags+=("-Wl,-rpath,$libraries")
        quietly cc ${static:+-static} "$consumer/${pair%:*}.c" "${flags[@]}" -o program
        quietly ./program model
    done
done

if [[ ${2:-} == --deb ]]; then
    step "the .deb"
    ! dpkg --status assay >/dev/null 2>&1 || fail "a package called assay is installed, and would be replaced"
    [[ $(dpkg --field packages/assay_*.deb Depends) == *libjansson*libpcre2*libutf8proc* ]] ||
        fail "Depends lacks a library"
    has_deb=true
    quietly "${as_root[@]}" dpkg --install packages/assay_*.deb
    use_command /usr/bin/assay
    build_consumer from_deb
    quietly "${as_root[@]}" dpkg --purge assay
    has_deb=false
fi

# The next two compile the library again, and save most of that time by not optimizing it.
step "FetchContent, without pkg-config"
git=(git --git-dir "$scratch/assay.git" -c user.name=Assay -c user.email= -c commit.gpgsign=false)
quietly "${git[@]}" init --bare --initial-branch main
quietly "${git[@]}" -C "$project" --work-tree . add CMakeLists.txt cmake include src
quietly "${git[@]}" -C "$project" --work-tree . commit --message "The working tree"
quietly cmake -S "$consumer" -B fetched -DASSAY_URL="file://$scratch/assay.git" \
    -DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON
grep -qx 'CMAKE_BUILD_TYPE:STRING=' fetched/CMakeCache.txt || fail "its parent's build type was set"
build_consumer fetched -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-flto # which could undo local names
quietly cmake --install fetched --prefix "$scratch/parent"
[[ ! -e parent ]] || fail "it installed itself with its parent"

step "the wheel"
quietly python3 -m venv venv
quietly venv/bin/pip wheel --no-deps --config-settings cmake.build-type=None --wheel-dir packages "$project"
quietly venv/bin/pip install --no-compile packages/assay-*.whl
quietly venv/bin/assay-setup --help
quietly venv/bin/assay new rms_norm wheel.metal
quietly venv/bin/assay check wheel.metal rows=4 dim=64 # which starts its child process
venv/bin/python - <<'PROGRAM'
import assay, numpy
out = numpy.zeros((1, 2), "f")
assay.Device("cpu").matmul(numpy.array([[1, 2]], "f"), w=numpy.array([[1, 0], [3, 4]], "f"), out=out)
assert out.tolist() == [[1, 11]], out
assert assay.Device("metal").info.is_emulated
assert "/venv/" in assay._library.library._name
PROGRAM
step "passed"
