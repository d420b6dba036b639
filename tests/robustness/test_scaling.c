// Ten times the input must take about ten times the processor time and the memory. A quadratic
// step takes a hundred times, so the limit between them holds on a busy machine too.
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "fuzz/large_inputs.h"

enum { SCALE = 10, MOST_RATIO = 30, ATTEMPTS = 3, MOST_SECONDS = 10 };

typedef struct cost {
    double seconds, bytes;
    assay_error error;
} cost;

typedef void child_work(const large_input *input, int count, const char *folder, cost *spent);

// Each part has a process of its own, so that it meets a heap that no other has grown.
static cost in_child(child_work *work, const large_input *input, int count, const char *folder) {
    cost *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    assert_true(shared != MAP_FAILED);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1); // rather than go on to the next test
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        setrlimit(RLIMIT_CPU, &(struct rlimit){MOST_SECONDS, MOST_SECONDS});
        work(input, count, folder, shared);
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0, "%s: it crashed, or took too long",
            input->name);
    cost spent = *shared;
    munmap(shared, sizeof *shared);
    REQUIRE(spent.error.status == ASSAY_OK, "%s: %s", input->name, spent.error.message);
    return spent;
}

static void make(const large_input *input, int count, const char *folder, cost *spent) {
    (void)spent;
    text contents = {0};
    input->make(input, count, folder, &contents);
    temporary_write(folder, "input", contents.data, contents.length);
    text_free(&contents);
}

static double peak_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return (double)usage.ru_maxrss;
#else
    return (double)usage.ru_maxrss * KIB;
#endif
}

static void use(const large_input *input, int count, const char *folder, cost *spent) {
    (void)count;
    mapped_file file;
    if (file_map(temporary_path(folder, "input").string, &file, &spent->error) != ASSAY_OK)
        return;
    double start_bytes = peak_bytes();
    clock_t start = clock();
    spent->error.status =
        input->target->run(folder, (span){(const char *)file.data, file.bytes}, &spent->error);
    spent->seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    spent->bytes = peak_bytes() - start_bytes;
}

static cost measure(const large_input *input, int count, const char *folder) {
    in_child(make, input, count, folder);
    return in_child(use, input, count, folder);
}

static bool grows_in_proportion(const large_input *input, const char *folder) {
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        cost usual = measure(input, input->count, folder);
        cost large = measure(input, SCALE * input->count, folder);
        print_message("%-36s %7.1f ms %6.1f MiB, then %7.1f ms %6.1f MiB\n", input->name,
                      1e3 * usual.seconds, usual.bytes / MIB, 1e3 * large.seconds,
                      large.bytes / MIB);
        // The system counts both in steps.
        if (large.seconds <= MOST_RATIO * (usual.seconds + 0.004) &&
            large.bytes <= MOST_RATIO * (usual.bytes + 256 * KIB))
            return true;
    }
    return false;
}

TEST(time_and_memory_follow_the_size_of_the_input) {
    text failed = {0};
    for (const large_input *input = large_inputs; input->name; input++)
        if (!grows_in_proportion(input, *state))
            text_add(&failed, "\n    %s", input->name);
    REQUIRE(failed.length == 0, "these grow too fast:%s", text_string(&failed));
}

int main(void) {
#ifdef __SANITIZE_ADDRESS__
    return EXIT_SKIPPED; // it makes many functions of strings measure the whole string
#endif
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_and_memory_follow_the_size_of_the_input)};
    return cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
}
