#!/usr/bin/env bash
# Compiles and links the libraries and the command for aarch64 macOS, on Debian or Ubuntu, with
# `zig cc`. Jansson, PCRE2 and utf8proc are built from the system's source packages. Nothing is run,
# so nothing is optimized. Run `scripts/setup.sh consumers` first.
#
#   scripts/build_for_macos.sh [BUILD_FOLDER]
set -euo pipefail
cd "$(dirname "$0")/.."

mkdir -p "${1:-build-macos}"
build=$(realpath "${1:-build-macos}")
tools=$build/tools
zig_version=0.17.1
export ZIG_GLOBAL_CACHE_DIR=$tools/cache ZIG_LOCAL_CACHE_DIR=$tools/cache
export CMAKE_POLICY_VERSION_MINIMUM=3.5 # for the older of the three, under CMake 4

# CMake wants each tool as one word. Zig's own run-time libraries would take half a minute to build,
# and macOS's C library has all that is needed.
install_zig() {
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
        --no-compile --target "$tools" "ziglang==$zig_version"
    local tool
    for tool in "cc -target aarch64-macos -g0 -fno-sanitize=undefined -rtlib=none" ar ranlib; do
        # shellcheck disable=SC2016 # for the script that is written
        printf '#!/bin/sh\nexec "${0%%/*}/ziglang/zig" %s "$@"\n' "$tool" >"$tools/${tool%% *}"
        chmod +x "$tools/${tool%% *}"
    done
}

# With lists of its own, so that it needs no root and changes nothing in the system's.
fetch_sources() (
    mkdir -p "$tools"/apt/{lists/partial,parts} && cd "$tools/apt"
    # shellcheck disable=SC2016 # apt's own fields
    apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
        'Identifier: Packages' "Release: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" |
        sort -u >sources.list
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/parts"
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update || true # another vendor's repository may have no sources, or its own key
    "${apt[@]}" source --download-only jansson pcre2 utf8proc
    for name in jansson pcre2 utf8proc; do
        mkdir "$name" && tar --extract --strip-components 1 --directory "$name" --file "$name"_*.orig.tar.?z
    done
)

# build_project SOURCE_FOLDER BUILD_FOLDER TARGET OPTION...
build_project() {
    PKG_CONFIG_LIBDIR=$tools/lib/pkgconfig PKG_CONFIG_PATH='' cmake -S "$1" -B "$2" \
        --log-level=WARNING -Wno-deprecated \
        -DCMAKE_SYSTEM_{NAME=Darwin,VERSION=22.0,PROCESSOR=arm64} -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_C_COMPILER="$tools/cc" -DCMAKE_AR="$tools/ar" -DCMAKE_RANLIB="$tools/ranlib" \
        -DCMAKE_INSTALL_NAME_TOOL=false -DCMAKE_BUILD_WITH_INSTALL_{RPATH,NAME_DIR}=ON \
        -DCMAKE_INSTALL_NAME_DIR=@loader_path \
        -DCMAKE_INSTALL_PREFIX="$tools" -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_INSTALL_MESSAGE=NEVER "${@:4}"
    cmake --build "$2" --parallel "${JOBS:-2}" --target "$3"
}

if [[ ! -f $tools/installed-$zig_version ]]; then
    rm -rf "$tools"
    install_zig
    fetch_sources
    build_project "$tools/apt/jansson"{,/build} install -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF \
        -DJANSSON_WITHOUT_TESTS=ON
    build_project "$tools/apt/pcre2"{,/build} install -DPCRE2_BUILD_{PCRE2GREP,TESTS}=OFF \
        -DPCRE2_SHOW_REPORT=OFF
    build_project "$tools/apt/utf8proc"{,/build} install
    touch "$tools/installed-$zig_version"
fi

build_project . "$build" all
file "$build"/{assay,libassay.0.*.dylib,libassay_{model,harness}.0.*.dylib}
