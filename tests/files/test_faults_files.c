// A cache folder that is damaged, read-only or shared, a disk that fills up, and a process that is
// killed as it writes. test_quantize.c has the full disk for a GGUF file.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "harness/bench/record_writer.h"
#include "model/export/export.h"
#include "runtime/cache.h"
#include "support/command.h"
#include "support/tiny_models.h"

#define CODE "compiled code"
#define FILE_OF_KEY_1 "0000000000000001.kernel"

typedef enum lookup { MISS, HIT, WRONG } lookup;

static lookup look_up(const char *folder, uint64_t key) {
    size_t bytes;
    char *data = cache_load(folder, key, &bytes);
    lookup result = !data ? MISS : bytes == sizeof CODE && !memcmp(data, CODE, bytes) ? HIT : WRONG;
    free(data);
    return result;
}

TEST(a_damaged_entry_is_a_miss_and_is_replaced) {
    static const char *const damages[] = {
        "truncate -s -1 $f",
        "truncate -s 8 $f",
        ": >$f",
        "echo >>$f",
        "printf x | dd of=$f bs=1 seek=3 conv=notrunc",
        "cp damaged/*2.kernel $f",
        "rm $f && ln -s nowhere/at/all $f",
        "rm $f && mkfifo $f",
    };
    assert_int_equal(setenv("f", "damaged/" FILE_OF_KEY_1, 1), 0);
    cache_store("damaged", 1, CODE, sizeof CODE);
    cache_store("damaged", 2, CODE, sizeof CODE);
    for (size_t i = 0; i < sizeof damages / sizeof *damages; i++) {
        run_passing(damages[i]);
        assert_int_equal(look_up("damaged", 1), MISS);
        cache_store("damaged", 1, CODE, sizeof CODE);
        assert_int_equal(look_up("damaged", 1), HIT);
    }
}

TEST(a_cache_that_cannot_be_written_is_still_read) {
    temporary_write_text(".", "file", "");
    cache_store("file/cache", 1, CODE, sizeof CODE);
    assert_int_equal(look_up("file/cache", 1), MISS);

    cache_store("locked", 1, CODE, sizeof CODE);
    run_passing("chmod 755 . && chmod 444 locked/* && chmod 555 locked");
    bool is_root = geteuid() == 0; // whom no permission stops
    if (is_root && seteuid(65534) != 0)
        skip();
    cache_store("locked", 2, CODE, sizeof CODE);
    lookup old = look_up("locked", 1), refused = look_up("locked", 2);
    assert_true(!is_root || seteuid(0) == 0);
    assert_string_equal(run_passing("chmod 755 locked && ls locked"), FILE_OF_KEY_1 "\n");
    assert_int_equal(old, HIT);
    assert_int_equal(refused, MISS);
}

static void *store_and_load(void *faults) {
    for (int i = 0; i < 10; i++) {
        cache_store("shared/cache", 1, CODE, sizeof CODE);
        *(int *)faults += look_up("shared/cache", 1) != HIT;
    }
    return NULL;
}

TEST(writers_who_share_a_cache_never_see_half_an_entry) {
    enum { WRITERS = 4 };
    pthread_t threads[WRITERS];
    int faults[WRITERS] = {0};
    for (int i = 0; i < WRITERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, store_and_load, &faults[i]), 0);
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    assert_memory_equal(faults, (int[WRITERS]){0}, sizeof faults);
    assert_string_equal(run_passing("ls shared/cache"), FILE_OF_KEY_1 "\n");
}

// ---- A limit on the size of files stands in for a disk that fills up halfway ----

TEST(a_full_disk_keeps_the_old_records_and_cache) {
    records found = {.path = "full/records.txt"};
    assay_error error;
    ASSERT_OK(records_change(&found, &(tuning_record){"key", "old"}, 1, &error), &error);
    cache_store("full", 1, CODE, sizeof CODE);

    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max}), 0);
    assay_status status = records_change(&found, &(tuning_record){"key", "new"}, 1, &error);
    cache_store("full", 1, "other code", sizeof "other code");
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_DFL);

    ASSERT_FAILS(status, &error, ASSAY_ERROR_FILE, "records.txt: File too large");
    ASSERT_OK(records_load(&found, &error), &error);
    assert_string_equal(records_find(&found, "key"), "old");
    records_free(&found);
    assert_int_equal(look_up("full", 1), HIT);
    assert_string_equal(run_passing("ls full"), FILE_OF_KEY_1 "\nrecords.txt\n");
}

// After a process was killed. Without unnamed files, its temporary one cannot be helped.
static void assert_nothing_left(const char *listing, const char *expected) {
#ifdef O_TMPFILE
    int unnamed = open(".", O_TMPFILE | O_WRONLY, 0600);
    if (unnamed >= 0 && close(unnamed) == 0) {
        assert_string_equal(run_passing(listing), expected);
        return;
    }
#endif
    print_message("`%s` may show more than %s", listing, expected);
}

// The limit would hold for the command's own output too, so that goes through a pipe.
#define LIMITED_CHECK(before)                                                                      \
    "(" before "ulimit -c 0; ulimit -f 0;"                                                         \
    " assay check add rows=1 dim=8 --device cpu --json results/old.json; echo status $?) 2>&1 | "  \
    "cat"

#define OLD_RESULTS "$PROJECT/tests/data/results.json"

TEST(a_full_disk_or_a_signal_keeps_the_old_results) {
    run_passing("mkdir results && cp " OLD_RESULTS " results/old.json");
    const char *output = run_passing(LIMITED_CHECK("trap '' XFSZ;"));
    ASSERT_CONTAINS(output, "cannot write results/old.json: File too large\n");
    ASSERT_CONTAINS(output, "status 2\n");
    assert_string_equal(run_passing("ls results && cmp results/old.json " OLD_RESULTS),
                        "old.json\n");

    // Without the trap, the signal ends the command as it writes.
    words killed = {""};
    string_append(killed.string, sizeof killed.string, "status %d\n", 128 + SIGXFSZ);
    ASSERT_CONTAINS(run_passing(LIMITED_CHECK("")), killed.string);
    run_passing("cmp results/old.json " OLD_RESULTS);
    assert_nothing_left("ls results", "old.json\n");
}

TEST(a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode) {
    mode_t usual_mask = umask(027);
    struct stat made, replaced;
    bool is_written = file_replace("shared.txt", "1", 1, NULL) == ASSAY_OK &&
                      stat("shared.txt", &made) == 0 && chmod("shared.txt", 0664) == 0 &&
                      file_replace("shared.txt", "2", 1, NULL) == ASSAY_OK &&
                      stat("shared.txt", &replaced) == 0;
    umask(usual_mask);
    REQUIRE(is_written, "shared.txt could not be written");
    assert_int_equal(made.st_mode & 0777, 0640);
    assert_int_equal(replaced.st_mode & 0777, 0664);
}

TEST(results_on_standard_output_are_added_to_a_log) {
    const char *log = run_passing("echo earlier >log && assay check add rows=1 dim=4 --device cpu "
                                  "--json /dev/stdout >>log && cat log");
    ASSERT_CONTAINS(log, "earlier\n{");
    log = run_passing("echo earlier >log && assay check add rows=1 dim=4 --device cpu "
                      "--json /dev/fd/3 3>>log >/dev/null && cat log");
    ASSERT_CONTAINS(log, "earlier\n{");
}

// ---- Signals ----

// Runs `work` in a child process, which the signal `number` must end.
static void assert_killed(void (*work)(int number), int number) {
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(number, SIG_DFL);
        work(number);
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
                WTERMSIG(status) == number,
            "signal %d did not end it", number);
}

static void change_records_in_part(int number) {
    (void)number;
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4});
    records_change(&(records){.path = "killed/records.txt"}, &(tuning_record){"key", "new"}, 1,
                   NULL);
}

TEST(a_signal_keeps_the_old_records) {
    records found = {.path = "killed/records.txt"};
    assay_error error;
    ASSERT_OK(records_change(&found, &(tuning_record){"key", "old"}, 1, &error), &error);
    assert_killed(change_records_in_part, SIGXFSZ);
    ASSERT_OK(records_change(&found, &(tuning_record){"other", "new"}, 1, &error), &error);
    assert_string_equal(records_find(&found, "key"), "old");
    records_free(&found);
    assert_nothing_left("ls killed", "records.txt\n");
}

static assay_status raise_halfway(const export_progress *progress, void *number,
                                  assay_error *error) {
    (void)error;
    if (progress->written_bytes > progress->file_bytes / 2)
        raise(*(int *)number);
    return ASSAY_OK;
}

static void export_in_part(int number) {
    export_model(getenv("MODEL"), "models/old.gguf", ASSAY_Q8_0, raise_halfway, &number, NULL);
}

TEST(a_signal_keeps_the_old_model) {
    run_passing("mkdir models && echo GGUF >models/old.gguf");
    assert_killed(export_in_part, SIGINT);
    assert_killed(export_in_part, SIGKILL);
    assert_string_equal(run_passing("cat models/old.gguf"), "GGUF\n");
    assert_nothing_left("ls models", "old.gguf\n");
}

static int setup(void **state) {
    return setenv("MODEL", tiny_model("qwen3", (tiny_style){0}).string, 1) || command_setup(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_damaged_entry_is_a_miss_and_is_replaced),
        cmocka_unit_test(a_cache_that_cannot_be_written_is_still_read),
        cmocka_unit_test(writers_who_share_a_cache_never_see_half_an_entry),
        cmocka_unit_test(a_full_disk_keeps_the_old_records_and_cache),
        cmocka_unit_test(a_full_disk_or_a_signal_keeps_the_old_results),
        cmocka_unit_test(a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode),
        cmocka_unit_test(results_on_standard_output_are_added_to_a_log),
        cmocka_unit_test(a_signal_keeps_the_old_records),
        cmocka_unit_test(a_signal_keeps_the_old_model),
    };
    return cmocka_run_group_tests(tests, setup, command_teardown);
}
