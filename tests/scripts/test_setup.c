// scripts/setup.sh installing wgpu-native and NVRTC, and on macOS. pip is held to a folder of
// made-up wheels, and every other program that could reach a network is a stand-in.
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/command.h"

#define INSTALLED "data/assay/webgpu"
#define LISTING "cd " INSTALLED " && find . -mindepth 1 ! -name include ! -name lib | sort"
#define EVERY_FILE "./include/webgpu.h\n./include/wgpu.h\n./lib/libwgpu_native"

// With an NVRTC named, a machine that has a GPU does not fetch one.
#define ENVIRONMENT                                                                                \
    "PATH=$PWD/bin:$PATH XDG_DATA_HOME=$PWD/data ASSAY_NVRTC=$PWD/bin/sudo PIP_NO_INDEX=1 "        \
    "PIP_FIND_LINKS=$PWD/wheels "
#define SET_UP ENVIRONMENT "bin/setup.sh bench"

// Makes the wheels that the script names, with empty files where the real ones have theirs, and a
// copy of the script that has their hashes.
static const char forge[] =
    "set -e\n"
    "cp \"$PROJECT/scripts/setup.sh\" bin\n"
    "wheel() {\n"
    "    version=$(sed -n \"s/.*($1==\\([0-9.]*\\).*/\\1/p\" bin/setup.sh)\n"
    "    name=$(echo $1 | tr - _)-$version && info=$name.dist-info\n"
    "    mkdir -p files/$info files/$2 && (cd files/$2 && touch $3)\n"
    "    printf 'Metadata-Version: 2.1\\nName: %s\\nVersion: %s\\n' $1 $version "
    ">files/$info/METADATA\n"
    "    echo 'Wheel-Version: 1.0' >files/$info/WHEEL\n"
    "    (cd files && cmake -E tar cf ../wheels/$name-py3-none-any.whl --format=zip *)\n"
    "    hash=$(sha256sum wheels/$name-* | cut -c -64)\n"
    "    sed -i \"/($1==/{n;s/[0-9a-f]\\{64\\}/$hash/}\" bin/setup.sh && rm -r files\n"
    "}\n"
    "wheel wgpu wgpu/resources 'webgpu.h wgpu.h libwgpu_native-release.so "
    "libwgpu_native-release.dylib'\n"
    "wheel nvidia-cuda-nvrtc-cu12 nvidia/cuda_nvrtc/lib 'libnvrtc.so.12 "
    "libnvrtc-builtins.so.12.9'\n"
    "wheel nvidia-cuda-nvrtc nvidia/cu13/lib 'libnvrtc.so.13 libnvrtc-builtins.so.13.0'\n";

// pip takes a second to start, so all tests but one have this in its place.
static const char python[] = "#!/bin/sh\n"
                             "for folder; do :; done\n"
                             "case $3 in\n"
                             "download) cp wheels/wgpu-* \"$folder\" ;;\n"
                             "--extract) cd \"$folder\" && cmake -E tar xf \"$4\" ;;\n"
                             "esac\n";

static void start_afresh(const char *folder) {
    temporary_write_text(folder, "forge", forge);
    temporary_write_text(folder, "python3", python);
    run_passing("rm -rf bin data wheels aside && mkdir bin wheels && sh forge && mv python3 bin && "
                "for name in micromamba mamba conda apt-get sudo; do "
                "printf '#!/bin/sh\\nexit 1\\n' >bin/$name; done && chmod +x bin/*");
}

TEST(wgpu_is_installed_once) {
    start_afresh(*state);
    run_passing(SET_UP);
    assert_string_equal(run_passing(LISTING), EVERY_FILE ".so\n");
    assert_null(strstr(run_passing("rm wheels/* && " SET_UP " 2>&1"), "wgpu-native"));
}

TEST(a_failed_download_leaves_nothing_and_is_tried_again) {
    const char *const mishaps[] = {"rm wheels/*", "truncate -s 100 wheels/*"};
    for (int i = 0; i < 2; i++) {
        start_afresh(*state);
        run_passing("cp -r wheels aside");
        run_passing(mishaps[i]);
        outcome failed = run_shell(SET_UP);
        assert_int_equal(failed.status, 0);
        ASSERT_CONTAINS(failed.errors, "going on without WebGPU");
        assert_string_equal(run_passing(LISTING), "");

        run_passing("cp aside/* wheels && " SET_UP);
        assert_string_equal(run_passing(LISTING), EVERY_FILE ".so\n");
    }
}

TEST(a_sound_wheel_with_another_hash_is_refused) {
    start_afresh(*state);
    run_passing("rm bin/python3");
    const char *const commands[] = {ENVIRONMENT "\"$PROJECT/scripts/setup.sh\" gpu",
                                    ENVIRONMENT "\"$PROJECT/scripts/setup.sh\" nvrtcs"};
    for (int i = 0; i < 2; i++) {
        outcome failed = run_shell(commands[i]);
        assert_int_equal(failed.status, 1);
        ASSERT_CONTAINS(failed.errors, "DO NOT MATCH THE HASHES");
        assert_string_equal(run_passing("find data -type f"), "");
    }
    assert_string_equal(run_passing(ENVIRONMENT "bin/setup.sh nvrtcs | xargs ls | sed 's,.*/,,'"),
                        "libnvrtc.so.12\nlibnvrtc.so.13\n");
}

// A Mac on which pkg-config finds nothing, and whose `brew` notes what it is asked.
static void pretend_macos(const char *folder) {
    start_afresh(folder);
    temporary_write_text(
        folder, "bin/uname",
        "#!/bin/sh\n"
        "case $1 in -s) echo Darwin;; -m) echo arm64;; *) echo Darwin arm64;; esac\n");
    temporary_write_text(folder, "bin/brew", "#!/bin/sh\necho \"$*\" >>brewed\n");
    run_passing("rm -f brewed && cp bin/apt-get bin/pkg-config && chmod +x bin/*");
}

TEST(macos_gets_homebrew_formulae_and_no_vulkan) {
    pretend_macos(*state);
    run_passing(SET_UP);
    assert_string_equal(run_passing("cat brewed"), "install --quiet jansson pcre2 utf8proc\n");
    assert_string_equal(run_passing(LISTING), EVERY_FILE ".dylib\n");
}

TEST(macos_needs_nothing_more_for_a_tarball) {
    pretend_macos(*state);
    // With a PATH that has none of Debian's tools. Any program that succeeds does as a compiler.
    run_passing("for name in bash make cmake; do ln -s \"$(command -v $name)\" bin; done &&"
                "PATH=$PWD/bin CC=bin/uname \"$PROJECT/scripts/setup.sh\" package");
    assert_string_equal(run_passing("cat brewed"), "install --quiet jansson pcre2 utf8proc\n");
}

TEST(macos_says_what_it_cannot_install) {
    pretend_macos(*state);
    outcome failed = run_shell("CC=false " SET_UP);
    assert_int_equal(failed.status, 1);
    ASSERT_CONTAINS(failed.errors, "xcode-select --install");

    failed = run_shell("cp bin/apt-get bin/brew && " SET_UP);
    assert_int_equal(failed.status, 1);
    ASSERT_CONTAINS(failed.errors, "this failed: brew install jansson pcre2 utf8proc");
}

#define INSTALLED_SET_UP ENVIRONMENT "bin/assay-setup"

TEST(the_installed_script_needs_no_source_and_fails_if_it_did) {
    pretend_macos(*state);
    run_passing("mv bin/setup.sh bin/assay-setup && mv wheels aside");
    assert_int_equal(run_shell(INSTALLED_SET_UP " bench").status, 2);
    assert_int_equal(run_shell(INSTALLED_SET_UP).status, 1);
    run_passing("mv aside wheels && " INSTALLED_SET_UP " && test ! -e brewed");
    assert_string_equal(run_passing(LISTING), EVERY_FILE ".dylib\n");
}

int main(void) {
#ifndef __linux__
    return EXIT_SKIPPED;
#endif
    char project[PATH_MAX];
    if (!getcwd(project, sizeof project) || setenv("PROJECT", project, 1) != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wgpu_is_installed_once),
        cmocka_unit_test(a_sound_wheel_with_another_hash_is_refused),
        cmocka_unit_test(a_failed_download_leaves_nothing_and_is_tried_again),
        cmocka_unit_test(macos_gets_homebrew_formulae_and_no_vulkan),
        cmocka_unit_test(macos_needs_nothing_more_for_a_tarball),
        cmocka_unit_test(macos_says_what_it_cannot_install),
        cmocka_unit_test(the_installed_script_needs_no_source_and_fails_if_it_did),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
