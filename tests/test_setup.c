// scripts/setup.sh installing wgpu-native. Every program that could reach a network is a stand-in.
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/command.h"

#define INSTALLED "data/assay/webgpu"
#define LISTING "cd " INSTALLED " && find . -mindepth 1 ! -name include ! -name lib | sort"
#define EVERY_FILE "./include/webgpu.h\n./include/wgpu.h\n./lib/libwgpu_native.so\n"

// With an NVRTC named, a machine that has a GPU does not fetch one.
#define SET_UP                                                                                     \
    "PATH=$PWD/bin:$PATH XDG_DATA_HOME=$PWD/data ASSAY_NVRTC=$PWD/bin/curl "                       \
    "\"$PROJECT/scripts/setup.sh\" bench"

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
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
