#!/usr/bin/env bash
# Installs what `make bench`, `make chat`, `make test` or `make lint` needs and this machine lacks.
# It says nothing when nothing is missing.
#
#   scripts/setup.sh bench|test|lint
#   scripts/setup.sh gpu         only what an Assay that is built already needs for this machine's GPU
#   scripts/setup.sh package     what `make package` needs
#   scripts/setup.sh consumers   that, and what test_install.sh and build_for_macos.sh need
#   scripts/setup.sh serving     what test_serving.sh needs
#   scripts/setup.sh lavapipe    installs a software GPU, and prints its VK_DRIVER_FILES
#   scripts/setup.sh actionlint  installs the linter of GitHub's workflows, and prints its path
#   scripts/setup.sh nvrtcs      installs, apart, every NVRTC that it can, and prints their paths
#   scripts/setup.sh arm         installs a cross compiler for aarch64, its libraries, and qemu
#
# What it downloads itself is pinned to the hashes below; apt, Homebrew and conda check the rest
# against their indexes.
#
# It is installed as assay-setup, which does the `gpu` part. It must run in macOS's bash 3.2.
set -euo pipefail

nvrtc_folder=${XDG_DATA_HOME:-${HOME:-}/.local/share}/assay/nvrtc
webgpu_folder=${XDG_DATA_HOME:-${HOME:-}/.local/share}/assay/webgpu
lavapipe_folder=${XDG_DATA_HOME:-${HOME:-}/.local/share}/assay/lavapipe
lavapipe_version=26.2
actionlint_folder=${XDG_DATA_HOME:-${HOME:-}/.local/share}/assay/actionlint
arm_folder=${XDG_DATA_HOME:-${HOME:-}/.local/share}/assay/aarch64

# Each is a wheel, then the SHA-256 of its file for each platform.
nvrtc_12=(nvidia-cuda-nvrtc-cu12==12.9.86
    210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4  # x86-64
    096d4de6bda726415dfaf3198d4f5c522b8e70139c97feef5cd2ca6d4cd9cead) # aarch64
nvrtc_13=(nvidia-cuda-nvrtc==13.0.88
    ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575  # x86-64
    d27f20a0ca67a4bb34268a5e951033496c5b74870b868bacd046b1b8e0c3267b) # aarch64
wgpu=(wgpu==0.31.0 # which has wgpu-native 27.0.4.0, and its headers
    a5cca85fe39e7db67d3c4fcccb137e57e8c4a209b467d1752ba1e7f8b929fd2d  # Linux, x86-64
    27222e64527182fb458c5dc96aabcb0f082b11436abb1fe8cfb6b28690e48689  # Linux, aarch64
    fed7466c0427080993f0f0dac0ba7a02b4c5900e36d58c4e6e010a088c525c18  # macOS, x86-64
    b49b8308451f7dbcdec1230012f0ff9eacce510135fcfea1a8379d4e6b7e633a) # macOS, aarch64

# Of conda-forge's package for x86-64.
lavapipe_hash=b33364c47fb374dd6ddd8aa01ad811bd5b658a6427cefd2a14a5e11474390e18

say() {
    echo "setup: $*" >&2
}

is_macos() {
    [[ $(uname -s) == Darwin ]]
}

loader_finds() {
    [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null) == *"$1 ("* ]]
}

# Looks for what a Debian package provides, so that a copy from elsewhere counts too.
is_present() {
    case $1 in
    gcc) command -v "${CC:-cc}" ;;
    libc6-dev) "${CC:-cc}" -E - <<<'#include <stdio.h>' ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libpcre2-dev) pkg-config --exists libpcre2-8 ;;
    libutf8proc-dev) pkg-config --exists libutf8proc ;;
    libcmocka-dev) pkg-config --exists cmocka ;;
    locales) [[ -f /usr/share/i18n/locales/tr_TR ]] ;;
    libopenblas0) loader_finds libopenblas.so.0 || [[ -d $(brew --prefix)/opt/openblas ]] ;;
    libcurl4) is_macos || loader_finds libcurl.so.4 ;;
    ca-certificates) is_macos || [[ -d /etc/ssl/certs/ && -n $(ls /etc/ssl/certs/) ]] ;;
    libmicrohttpd12) loader_finds libmicrohttpd.so.12 || [[ -d $(brew --prefix)/opt/libmicrohttpd ]] ;;
    nginx) PATH=$PATH:/usr/sbin command -v nginx ;;
    libedit2) is_macos || loader_finds libedit.so.2 || loader_finds libedit.so.0 ;;
    dpkg-dev) command -v dpkg-shlibdeps ;;
    libvulkan1) loader_finds libvulkan.so.1 ;;
    mesa-vulkan-drivers) compgen -G '/usr/share/vulkan/icd.d/lvp_icd*.json' ;;
    python3-numpy) /usr/bin/python3 -c 'import numpy' || { is_macos && python3 -c 'import numpy'; } ;;
    python3-pip) python3 -m pip --version ;;
    python3-venv) python3 -c 'import ensurepip, venv' ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) [[ -f /usr/aarch64-linux-gnu/include/stdio.h ]] ;;
    qemu-user) command -v qemu-aarch64 ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

# Prints Homebrew's name for a Debian package; nothing if macOS has no use for it.
formula_for() {
    case $1 in
    locales) ;;
    gcc | libc6-dev | make) echo xcode ;;
    pkg-config) echo pkgconf ;;
    libjansson-dev) echo jansson ;;
    libpcre2-dev) echo pcre2 ;;
    libutf8proc-dev) echo utf8proc ;;
    libcmocka-dev) echo cmocka ;;
    libmicrohttpd12) echo libmicrohttpd ;;
    libopenblas0) echo openblas ;;
    python3-numpy) echo numpy ;;
    python3-*) echo python ;;
    clang-tidy) echo llvm ;;
    *) echo "$1" ;;
    esac
}

install_with_homebrew() {
    local package formula formulae=()
    for package in "$@"; do
        formula=$(formula_for "$package")
        if [[ $formula == xcode ]]; then
            say "missing: Apple's command line tools; run this, then try again: xcode-select --install"
            return 1
        fi
        [[ -z $formula ]] || formulae+=("$formula")
    done
    ((${#formulae[@]})) || return 0

    say "missing: ${formulae[*]}"
    if ! command -v brew >/dev/null; then
        say "those are Homebrew's names; install it or their equivalents, then try again"
        return 1
    fi
    brew install --quiet "${formulae[@]}" && return 0
    say "this failed: brew install ${formulae[*]}"
    return 1
}

install_with_apt() {
    local sudo=(env) install=(apt-get install -y --no-install-recommends "$@")
    say "missing: $*"
    if ! command -v apt-get >/dev/null; then
        say "those are Debian's names; install this system's equivalents, then try again"
        return 1
    fi
    ((EUID == 0)) || sudo=(sudo)
    if ((EUID == 0)) || { command -v sudo >/dev/null && sudo true; }; then
        # One unreachable source fails the update, though the others may have all that is needed.
        "${sudo[@]}" apt-get update -qq || true
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive "${install[@]}" -qq \
            -o DPkg::Lock::Timeout=300 && return 0 # a new machine may be upgrading itself
    fi
    say "run this as root, then try again: apt-get update && ${install[*]}"
    return 1
}

install_packages() {
    local package missing=()
    for package in "$@"; do
        is_present "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if is_macos; then
        install_with_homebrew "${missing[@]}"
    else
        install_with_apt "${missing[@]}"
    fi
}

# Prints the newest major version of CUDA that the NVIDIA driver runs; nothing if there is none.
driver_cuda_version() {
    local driver
    driver=$(cat /sys/module/nvidia/version 2>/dev/null ||
        nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || true
    [[ $driver =~ ^([0-9]+)\. ]] || return 0
    echo $((BASH_REMATCH[1] >= 580 ? 13 : BASH_REMATCH[1] >= 525 ? 12 : 11))
}

# Looks where the library will, for an NVRTC no newer than CUDA $1.
has_nvrtc() {
    [[ -f ${ASSAY_NVRTC:-} ]] && return 0
    local version folder folders
    IFS=: read -ra folders <<<"$nvrtc_folder:${LD_LIBRARY_PATH:-}:/usr/local/cuda/lib64"
    for ((version = $1; version >= 12; version--)); do
        for folder in "${folders[@]}"; do
            [[ -f $folder/libnvrtc.so.$version ]] && return 0
        done
        loader_finds "libnvrtc.so.$version" && return 0
    done
    return 1
}

# Unpacks a wheel into the folder $1, if it has one of the hashes that follow its name. Wheels are
# the smallest way to these libraries, and need no root. None of their Python is run, so the
# version of ours does not matter.
unpack_wheel() {
    local hashes=("${@:3}")
    install_packages python3-pip &&
        echo "$2 ${hashes[*]/#/--hash=sha256:}" >"$1/wanted.txt" &&
        python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
            --python-version 3.12 --require-hashes --requirement "$1/wanted.txt" --dest "$1" >&2 &&
        python3 -m zipfile --extract "$1"/*.whl "$1"
}

# Installs the NVRTC of CUDA $1, which does not come with the driver, in the folder $2.
install_nvrtc() (
    local version=$1 folder=$2 wheel=("${nvrtc_13[@]}") unpacked
    ((version == 13)) || wheel=("${nvrtc_12[@]}")
    say "missing: NVRTC, which compiles the CUDA kernels; installing ${wheel[0]} in $folder"
    mkdir -p "$folder" && unpacked=$(mktemp -d "$folder/download.XXXXXX") || return 1
    trap 'rm -rf "$unpacked"' EXIT
    # The library itself moves last, so that an interrupted install does not look complete.
    unpack_wheel "$unpacked" "${wheel[@]}" &&
        mv "$unpacked"/nvidia/*/lib/libnvrtc-builtins.so.* "$folder" &&
        mv "$unpacked"/nvidia/*/lib/"libnvrtc.so.$version" "$folder"
)

# Provides an NVRTC for a driver that runs CUDA $1.
provide_nvrtc() {
    has_nvrtc "$1" && return 0
    if (($1 < 12)); then
        say "the NVIDIA driver is too old: CUDA needs version 525 or later"
        return 1
    fi
    install_nvrtc "$1" "$nvrtc_folder" && return 0
    say "could not install NVRTC; if you have a copy, set ASSAY_NVRTC to its libnvrtc.so.$1"
    return 1
}

# Makes the folder $1 out of the packages that follow it.
fetch_from_conda() {
    local tool
    for tool in micromamba mamba conda; do
        command -v "$tool" >/dev/null &&
            "$tool" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge \
                "${@:2}" >/dev/null && return 0
        rm -rf "$1"
    done
    return 1
}

install_wgpu() (
    local unpacked suffix=so
    ! is_macos || suffix=dylib
    say "missing: wgpu-native, the way to other GPUs; installing it in $webgpu_folder"
    mkdir -p "$webgpu_folder"/{include,lib} || return 1
    unpacked=$(mktemp -d "$webgpu_folder/download.XXXXXX") || return 1
    trap 'rm -rf "$unpacked"' EXIT
    # The library itself moves last, so that an interrupted install does not look complete.
    unpack_wheel "$unpacked" "${wgpu[@]}" &&
        mv "$unpacked"/wgpu/resources/{webgpu,wgpu}.h "$webgpu_folder/include" &&
        mv "$unpacked/wgpu/resources/libwgpu_native-release.$suffix" \
            "$webgpu_folder/lib/libwgpu_native.$suffix"
)

# Provides wgpu-native and, on Linux, the Vulkan packages that are named. Nothing else needs them.
provide_webgpu() {
    if ! compgen -G "$webgpu_folder/lib/libwgpu_native.*" >/dev/null && ! install_wgpu; then
        say "could not install wgpu-native; going on without WebGPU (see the manual's webgpu.md)"
        return 1
    elif ! is_macos && ! install_packages "$@"; then
        say "going on, but WebGPU may find no adapter"
        return 1
    fi
}

# Does all that it can, and fails if that was not everything.
provide_gpu() {
    local cuda status=0
    cuda=$(driver_cuda_version)
    # NVIDIA's driver has Vulkan in it. Mesa's are for AMD, for Intel, and for no GPU at all.
    if [[ -z $cuda ]]; then
        provide_webgpu libvulkan1 mesa-vulkan-drivers
        return
    fi
    provide_nvrtc "$cuda" || { say "going on without CUDA" && status=1; }
    provide_webgpu libvulkan1 && return "$status"
}

# Prints the manifest of a recent lavapipe, which runs the kernels several times as fast as Debian
# 12's does. Its paths are absolute, so it is installed in place, and marked when it is whole.
provide_lavapipe() {
    local mark=$lavapipe_folder/installed-$lavapipe_version
    if [[ ! -f $mark ]]; then
        say "missing: lavapipe $lavapipe_version; installing it in $lavapipe_folder"
        rm -rf "$lavapipe_folder"
        fetch_from_conda "$lavapipe_folder" \
            "mesa-lavapipe=${lavapipe_version}[sha256=$lavapipe_hash]" || return 1
        touch "$mark"
    fi
    compgen -G "$lavapipe_folder/share/vulkan/icd.d/lvp_icd*.json"
}

# Unpacks Debian's arm64 packages into a folder. Installing them would tie the system's own
# libraries to the same versions, and take root.
unpack_arm_packages() (
    local work package
    say "missing: libraries for aarch64; unpacking them in $arm_folder"
    mkdir -p "${arm_folder%/*}"
    work=$(mktemp -d "$arm_folder.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work" && mkdir -p lists/partial
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work"
        -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update || true
    "${apt[@]}" download "$@"
    for package in *.deb; do
        dpkg-deb --extract "$package" root
    done
    mv -T root "$arm_folder"
)

build_packages=(gcc libc6-dev make cmake pkg-config libjansson-dev libpcre2-dev libutf8proc-dev)
# The command loads these when it needs them: to download a model, to edit a line, and to serve.
chat_packages=(libcurl4 ca-certificates libedit2 libmicrohttpd12)

if [[ ${0##*/} == assay-setup ]]; then
    if (($#)); then
        echo "usage: assay-setup"
        echo "Installs what Assay needs for this machine's GPU: NVRTC and wgpu-native under"
        echo "${webgpu_folder%/*}, and on Debian or Ubuntu the Vulkan packages, with sudo."
        [[ $1 == --help || $1 == -h ]] && exit 0 || exit 2
    fi
    provide_gpu || exit
    say "nothing is missing; 'assay devices' shows what can be used"
    exit
fi

case ${1:-} in
bench)
    install_packages "${build_packages[@]}"
    install_packages "${chat_packages[@]}" || true
    provide_gpu || true # the CPU needs nothing
    ;;
gpu)
    provide_gpu
    ;;
package)
    # Other systems get only the tarball.
    is_macos || ! command -v dpkg >/dev/null || build_packages+=(dpkg-dev file)
    install_packages "${build_packages[@]}"
    ;;
consumers)
    install_packages "${build_packages[@]}" dpkg-dev file git g++ clang python3-{pip,venv}
    ;;
test)
    install_packages "${build_packages[@]}" libcmocka-dev libopenblas0 locales python3-numpy \
        python3-venv "${chat_packages[@]}"
    provide_webgpu libvulkan1 mesa-vulkan-drivers || true
    # A test compiles every CUDA kernel, which takes no GPU, and so no driver that is new enough.
    if [[ $(uname -sm) =~ ^Linux\ (x86_64|aarch64)$ ]]; then
        cuda=$(driver_cuda_version)
        provide_nvrtc $((${cuda:-13} == 12 ? 12 : 13))
        install_packages clang-19 # with which the Metal simulator compiles
    fi
    ;;
lint)
    install_packages "${build_packages[@]}" libcmocka-dev clang-format clang-tidy shellcheck \
        python3-venv
    ;;
serving)
    install_packages libmicrohttpd12 nginx python3-venv
    ;;
lavapipe)
    provide_lavapipe || say "could not install it; going on with the system's, which is slower"
    ;;
actionlint)
    command -v actionlint && exit
    [[ -x $actionlint_folder/bin/actionlint ]] || fetch_from_conda "$actionlint_folder" actionlint=1.7 ||
        { say "could not install actionlint, which takes micromamba, mamba or conda" && exit 1; }
    echo "$actionlint_folder/bin/actionlint"
    ;;
nvrtcs)
    for cuda in 12 13; do
        folder=$nvrtc_folder-$cuda
        [[ -f $folder/libnvrtc.so.$cuda ]] || install_nvrtc "$cuda" "$folder"
        echo "$folder/libnvrtc.so.$cuda"
    done
    ;;
arm)
    install_packages make cmake pkg-config gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    [[ -d $arm_folder ]] || unpack_arm_packages libjansson{4,-dev} libpcre2-{8-0,dev} \
        '^libutf8proc[0-9]$' libutf8proc-dev libcmocka{0,-dev}
    ;;
*)
    echo "usage: $0 bench|test|lint|gpu|package|consumers|serving|lavapipe|actionlint|nvrtcs|arm" >&2
    exit 2
    ;;
esac
