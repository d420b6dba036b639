// scripts/setup.sh installing wgpu-native, and on macOS. Every program that could reach a network
// is a stand-in.
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/command.h"

#define INSTALLED "data/assay/webgpu"
#define LISTING "cd " INSTALLED " && find . -mindepth 1 ! -name include ! -name lib | sort"
#define EVERY_FILE "./include/webgpu.h\n./include/wgpu.h\n./lib/libwgpu_native.so\n"

// With an NVRTC named, a machine that has a GPU does not fetch one.
#define ENVIRONMENT "PATH=$PWD/bin:$PATH XDG_DATA_HOME=$PWD/data ASSAY_NVRTC=$PWD/bin/curl "
#define SET_UP ENVIRONMENT "\"$PROJECT/scripts/setup.sh\" bench"

// It notes the address, and serves release.zip.
static const char curl[] = "#!/bin/sh\n"
                           "while [ \"$1\" != --output ]; do shift; done\n"
                           "echo \"$3\" >>asked && cp release.zip \"$2\"\n";

// A release is laid out as the `package` target of wgpu-native's Makefile has it.
static void start_afresh(const char *folder) {
    temporary_write_text(folder, "curl", curl);
    run_passing("rm -rf bin data asked release && mkdir bin && mv curl bin && "
                "for name in micromamba mamba conda apt-get sudo; do "
                "printf '#!/bin/sh\\nexit 1\\n' >bin/$name; done && chmod +x bin/*");
    run_passing("mkdir -p release/include/webgpu release/lib && cd release && "
                "touch include/webgpu/webgpu.h include/webgpu/wgpu.h lib/libwgpu_native.a "
                "lib/libwgpu_native.so && cmake -E tar cf ../release.zip --format=zip include lib");
}

TEST(without_conda_the_release_is_installed_once) {
    start_afresh(*state);
    run_passing(SET_UP);
    assert_string_equal(run_passing(LISTING), EVERY_FILE);
    ASSERT_CONTAINS(run_passing("cat asked"), "/download/v27.0.4.0/wgpu-linux-");
    run_passing(SET_UP);
    assert_string_equal(run_passing("wc -l <asked"), "1\n");
}

TEST(a_failed_download_leaves_nothing_and_is_tried_again) {
    const char *const mishaps[] = {"rm release.zip", "head -c 100 whole.zip >release.zip"};
    for (int i = 0; i < 2; i++) {
        start_afresh(*state);
        run_passing("cp release.zip whole.zip");
        run_passing(mishaps[i]);
        outcome failed = run_shell(SET_UP);
        assert_int_equal(failed.status, 0);
        ASSERT_CONTAINS(failed.errors, "going on without WebGPU");
        assert_string_equal(run_passing(LISTING), "");

        run_passing("cp whole.zip release.zip && " SET_UP);
        assert_string_equal(run_passing(LISTING), EVERY_FILE);
    }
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
    ASSERT_CONTAINS(run_passing("cat asked"), "/wgpu-macos-aarch64-release.zip");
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
    run_passing("cp \"$PROJECT/scripts/setup.sh\" bin/assay-setup && mv release.zip whole.zip");
    assert_int_equal(run_shell(INSTALLED_SET_UP " bench").status, 2);
    assert_int_equal(run_shell(INSTALLED_SET_UP).status, 1);
    run_passing("mv whole.zip release.zip && " INSTALLED_SET_UP " && test ! -e brewed");
    assert_string_equal(run_passing(LISTING), EVERY_FILE);
}

int main(void) {
#ifndef __linux__
    return EXIT_SKIPPED;
#endif
    char project[PATH_MAX];
    if (!getcwd(project, sizeof project) || setenv("PROJECT", project, 1) != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_conda_the_release_is_installed_once),
        cmocka_unit_test(a_failed_download_leaves_nothing_and_is_tried_again),
        cmocka_unit_test(macos_gets_homebrew_formulae_and_no_vulkan),
        cmocka_unit_test(macos_needs_nothing_more_for_a_tarball),
        cmocka_unit_test(macos_says_what_it_cannot_install),
        cmocka_unit_test(the_installed_script_needs_no_source_and_fails_if_it_did),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
