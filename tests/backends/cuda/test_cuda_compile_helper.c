// Kernels that are left to another process. This needs NVRTC, and no GPU.
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "backends/cuda/compile_helper.h"
#include "runtime/compile_helper.h"
#include "support/temporary.h"
#include "support/testing.h"

static cuda_compiler compiler;
static const char sound[] = "extern \"C\" __global__ void clear(int *word) { *word = 0; }\n";

static void write_source(const void *kernel, text *source) {
    text_add(source, "%s", (const char *)kernel);
}

static custom_target target_for(const char *cache) {
    return (custom_target){.nvrtc = &compiler,
                           .architecture = OLDEST_ARCHITECTURE,
                           .driver_version = 1000 * compiler.major + 10 * compiler.minor,
                           .cache_directory = cache};
}

static bool is_left(const char *cache, uint64_t key, const char *source) {
    custom_target target = target_for(cache);
    return cuda_leave_to_helper(&target, key, write_source, source);
}

static void wait_for_cache(const char *cache, uint64_t key) {
    for (int turn = 0; is_left(cache, key, sound); turn++) {
        REQUIRE(turn < 12000, "the helper has left nothing after two minutes");
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
    assert_true(cuda_is_cached(&compiler, sound, OLDEST_ARCHITECTURE, cache));
}

static void a_helper_fills_the_cache(void **state) {
    test_path cache = temporary_path(*state, "cache");
    assert_false(is_left(cache.string, 1, sound));
    compile_helper_allow(getenv("ASSAY_COMMAND"));
    assert_false(is_left("", 1, sound));
    int pipe_ends[2];
    assert_int_equal(pipe(pipe_ends), 0);
    assert_true(is_left(cache.string, 1, sound));
    close(pipe_ends[1]);
    assert_int_equal(poll(&(struct pollfd){.fd = pipe_ends[0], .events = POLLIN}, 1, -1), 1);
    assert_false(cuda_is_cached(&compiler, sound, OLDEST_ARCHITECTURE, cache.string)); // not yet
    close(pipe_ends[0]);
    wait_for_cache(cache.string, 1);
    assert_false(is_left(cache.string, 2, sound)); // as in a later run
}

static void one_that_fails_is_done_without(void **state) {
    test_path cache = temporary_path(*state, "empty");
    compile_helper_allow("/no/such/program");
    assert_false(is_left(cache.string, 3, sound));
    compile_helper_allow(getenv("ASSAY_COMMAND"));
    assert_true(is_left("/dev/null/cache", 6, sound));
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1); // none was started
    assert_true(is_left(cache.string, 4, "not CUDA"));
    assert_int_equal(waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    assert_true(is_left(cache.string, 4, "not CUDA"));
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void one_can_be_waited_for(void **state) {
    test_path cache = temporary_path(*state, "awaited");
    custom_target target = target_for(cache.string), unwritable = target_for("/dev/null/cache");
    compile_helper_allow(getenv("ASSAY_COMMAND"));
    assert_true(cuda_has_helpers(&target));
    assert_false(cuda_has_helpers(&unwritable));
    text source = {0};
    write_source(sound, &source);
    cuda_await_helper(&target, &source);
    text_free(&source);
    assert_true(cuda_is_cached(&compiler, sound, OLDEST_ARCHITECTURE, cache.string));
}

static void note_nothing(int number) {
    (void)number;
}

static void an_interrupt_ends_one_and_the_next_takes_over(void **state) {
    test_path cache = temporary_path(*state, "interrupted");
    REQUIRE(getpgrp() == getpid() || setpgid(0, 0) == 0, "the signal would reach other programs");
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_nothing}, NULL);
    compile_helper_allow(getenv("ASSAY_COMMAND"));
    assert_true(is_left(cache.string, 5, sound));
    kill(0, SIGINT); // as a terminal does
    siginfo_t ending;
    assert_int_equal(waitid(P_ALL, 0, &ending, WEXITED | WNOWAIT), 0);
    assert_int_equal(ending.si_code, CLD_KILLED);
    wait_for_cache(cache.string, 5);
}

int main(void) {
    if (cuda_compiler_load(&compiler, 13, NULL) != ASSAY_OK)
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_helper_fills_the_cache),
        cmocka_unit_test(one_that_fails_is_done_without),
        cmocka_unit_test(one_can_be_waited_for),
        cmocka_unit_test(an_interrupt_ends_one_and_the_next_takes_over),
    };
    return cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
}
