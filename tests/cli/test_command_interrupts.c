// An interrupt keeps the rows that were measured, and no child outlives the command.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/sizes.h"
#include "support/kernel_files.h"

enum { WITNESS = 7, PATIENCE_MS = 120 * 1000 };

// Every descendant inherits the witness's pipe, which therefore ends only when they all have.
typedef struct running {
    pid_t process;
    int witness;
} running;

static ssize_t hear_from(const running *self) {
    REQUIRE(poll(&(struct pollfd){self->witness, POLLIN}, 1, PATIENCE_MS) == 1,
            "a process is still there, and silent");
    return read(self->witness, &(char){0}, 1);
}

static running start(const char *line) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], WITNESS);
    posix_spawnattr_t attributes; // whoever runs the tests may be ignoring signals
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    char *const arguments[] = {"sh", "-c", (char *)line, NULL};
    running self = {.witness = ends[0]};
    assert_int_equal(posix_spawnp(&self.process, "sh", &actions, &attributes, arguments, environ),
                     0);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return self;
}

// Twice, as `timeout` sends it.
static void end_with(running self, int number) {
    kill(self.process, number);
    kill(self.process, number);
    int status;
    assert_int_equal(waitpid(self.process, &status, 0), self.process);
    REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == number, "signal %d gave the status %#x",
            number, (unsigned)status);
    while (hear_from(&self) > 0)
        continue;
    close(self.witness);
}

// At n=3 the reference starts a process of its own, says so, and hangs.
static running start_hanging(const char *before, const char *sizes) {
    if (!has_device("webgpu"))
        skip();
    write_file("hang.py",
               "import os, subprocess\n"
               "def same(x, n):\n"
               "    if n == 3:\n"
               "        subprocess.run(['sh', '-c', 'echo >&7; sleep 300'], pass_fds=[7])\n"
               "    return x\n");
    write_file("hang.wgsl", COPY_HEAD "//@ reference python hang.py:same\n" COPY_KERNEL);
    text line = {0};
    text_add(&line,
             "%s exec \"$ASSAY_COMMAND\" check hang.wgsl n=%s --quick --python \"$PYTHON\" "
             "--json r.json --csv r.csv >table 2>errors",
             before, sizes);
    running self = start(text_string(&line));
    text_free(&line);
    REQUIRE(hear_from(&self) == 1, "it ended early: %s", run_passing("cat table errors"));
    return self;
}

TEST(a_signal_keeps_the_rows_so_far_and_marks_them) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        end_with(start_hanging("rm -f r.*;", "1,3,4"), numbers[i]);
        json_t *saved = json_load_file("r.json", 0, NULL);
        assert_true(json_is_true(field(saved, "incomplete")));
        assert_int_equal(json_array_size(field(saved, "results")), 1);
        assert_string_equal(string_field(saved, "results.0.status"), "pass");
        json_decref(saved);
        assert_string_equal(run_passing("sed 's/^\"[^\"]*\"//' r.csv | cut -d, -f4,5"),
                            "case,status\nn=1,pass\n,incomplete\n");
        ASSERT_CONTAINS(run_passing("cat table"), "1 passed, 0 failed");
        ASSERT_CONTAINS(run_passing("cat errors"), "interrupted, so these results are incomplete");
    }
    run_refused("assay compare r.json r.json", 2, "r.json is incomplete");
    ASSERT_CONTAINS(run_passing("assay report r.json -o -"), "Incomplete:");
}

TEST(a_signal_before_any_row_keeps_the_older_file) {
    end_with(start_hanging("cp $PROJECT/tests/data/results.json r.json;", "3"), SIGINT);
    run_passing("cmp r.json $PROJECT/tests/data/results.json");
}

TEST(no_descendant_outlives_a_kill) {
    end_with(start_hanging("", "3"), SIGKILL);
}

TEST(an_ignored_signal_stays_ignored) {
    running self = start_hanging("trap '' HUP;", "3");
    kill(self.process, SIGHUP);
    end_with(self, SIGTERM);
}

// The table of so many rows is more than a pipe holds.
TEST(a_reader_that_leaves_does_not_cost_the_results) {
    run_passing("assay check add rows=$(seq -s, 60) dim=$(seq -s, 60) --quick --device cpu "
                "--json piped.json | head -n 6 && grep -q '\"status\": \"pass\"' piped.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_keeps_the_rows_so_far_and_marks_them),
        cmocka_unit_test(a_signal_before_any_row_keeps_the_older_file),
        cmocka_unit_test(no_descendant_outlives_a_kill),
        cmocka_unit_test(an_ignored_signal_stays_ignored),
        cmocka_unit_test(a_reader_that_leaves_does_not_cost_the_results),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}
