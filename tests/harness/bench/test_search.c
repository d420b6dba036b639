// The stages of tuning, on candidates whose times are made up.
#include "harness/bench/record_writer.h"
#include "harness/bench/search.h"
#include "support/temporary.h"
#include "support/testing.h"

enum { CANDIDATES = 8, FAILS = 0 };

typedef struct script {
    double time_us[CANDIDATES][3]; // at each stage
    int calls_before_interrupt;    // 0 for none
    char log[256];                 // "g0 g1 f01 c10": each stage's letter and candidates
    records records;
} script;

static assay_status measure(void *user, search_stage stage, const int *candidates, int count,
                            timing *timings, assay_error *error) {
    script *self = user;
    if (--self->calls_before_interrupt == 0)
        return FAIL(error, ASSAY_ERROR_DEVICE, "interrupted");
    string_append(self->log, sizeof self->log, "%s%c", *self->log ? " " : "", "gfc"[stage]);
    for (int i = 0; i < count; i++) {
        string_append(self->log, sizeof self->log, "%d", candidates[i]);
        double time_us = self->time_us[candidates[i]][stage];
        timings[i].sample_count = time_us == FAILS ? 0 : FEWEST_SAMPLES;
        for (int j = 0; j < FEWEST_SAMPLES; j++)
            timings[i].samples_us[j] = time_us * (1 + 0.001 * j);
        timings[i].time_us = estimate_median(timings[i].samples_us, FEWEST_SAMPLES);
    }
    return ASSAY_OK;
}

static search search_of(script *self, const char *folder, const char *key, int count) {
    static const char *const names[CANDIDATES] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    records_locate(&self->records, folder, &(assay_device_info){"cpu", .name = "made up"});
    return (search){&self->records,     key,         names, count, .group = 1, .shard_count = 1,
                    .measure = measure, .user = self};
}

// Runs the search as a new process would, and checks what it measured.
static search_outcome run(search search, const char *log) {
    script *self = search.user;
    search_outcome outcome;
    assay_error error;
    *self->log = 0;
    ASSERT_OK(records_load(&self->records, &error), &error);
    ASSERT_OK(search_run(&search, &outcome, &error), &error);
    assert_string_equal(self->log, log);
    records_free(&self->records);
    return outcome;
}

TEST(losers_and_failures_are_dropped_and_the_winner_is_kept) {
    script script = {{{20, 20, 20}, {30}, {FAILS}, {11, 9, 10}, {10, 10, 10}}};
    search search = search_of(&script, *state, "kept", 5);
    search_outcome outcome = run(search, "g0 g1 g2 g3 g4 f043 c30");
    assert_true(outcome.end == SEARCH_WON && outcome.winner == 3 && outcome.failed == 1);
    assert_float_equal(outcome.time_us, 10, 0.1); // not the 9 that made it win
    assert_float_equal(outcome.usual_us, 20, 0.1);

    outcome = run(search, "");
    assert_true(outcome.end == SEARCH_KNOWN && outcome.winner == 3);
    assay_error error;
    ASSERT_OK(search_forget(&search, &error), &error);
    assert_int_equal(run(search, "g0 g1 g2 g3 g4 f043 c30").end, SEARCH_WON);
}

TEST(a_lucky_winner_does_not_replace_the_usual_one) {
    script script = {{{10, 10, 10}, {9, 9, 9.95}}};
    assert_int_equal(run(search_of(&script, *state, "lucky", 2), "g0 g1 f01 c10").winner, 0);
}

TEST(only_four_challengers_reach_the_final) {
    script script = {0};
    for (int i = 0; i < CANDIDATES; i++)
        for (int stage = 0; stage < 3; stage++)
            script.time_us[i][stage] = 100 - i;
    search search = search_of(&script, *state, "many", CANDIDATES);
    search.group = 3;
    assert_int_equal(run(search, "g012 g345 g67 f07654 c70").winner, 7);
}

TEST(a_late_failure_never_wins) {
    script late = {{{30, 30, 30}, {10, 10, FAILS}, {20, 20, 20}}};
    search_outcome outcome = run(search_of(&late, *state, "late", 3), "g0 g1 g2 f01 c10 f02 c20");
    assert_true(outcome.winner == 2 && outcome.failed == 1);

    script usual = {{{FAILS}, {10, 10, 10}}};
    outcome = run(search_of(&usual, *state, "usual", 2), "g0 g1 c1");
    assert_true(outcome.winner == 1 && outcome.usual_us == 0);

    script all = {{{FAILS}, {10, 10, FAILS}}};
    for (int i = 0; i < 2; i++) // nothing is kept, so a kernel that was mended gets its chance
        assert_int_equal(run(search_of(&all, *state, "all", 2), "g0 g1 c1").end, SEARCH_ALL_FAILED);
}

TEST(an_interrupted_search_resumes) {
    script script = {{{20, 20, 20}, {FAILS}, {10, 10, 10}}, .calls_before_interrupt = 3};
    search search = search_of(&script, *state, "resumed", 3);
    assay_error error;
    search_outcome outcome;
    ASSERT_FAILS(search_run(&search, &outcome, &error), &error, ASSAY_ERROR_DEVICE, "interrupted");
    outcome = run(search, "g2 f02 c20");
    assert_true(outcome.winner == 2 && outcome.resumed == 2 && outcome.failed == 1);
}

TEST(the_last_shard_decides) {
    script script = {{{20, 20, 20}, {30}, {10, 10, 10}, {30}, {30}}};
    search search = search_of(&script, *state, "sharded", 5);
    search.shard_count = 2;
    assert_int_equal(run(search, "g0 g2 g4").end, SEARCH_INCOMPLETE);
    search.shard_first = 1;
    assert_int_equal(run(search, "g1 g3 f02 c20").winner, 2);

    assay_error error;
    ASSERT_OK(records_load(&script.records, &error), &error);
    assert_string_equal(records_find(&script.records, "sharded"), "c");
    assert_null(records_find(&script.records, "sharded / a"));
    records_free(&script.records);
}

TEST(a_writer_keeps_what_another_wrote_meanwhile) {
    records writers[2] = {0};
    const tuning_record changes[] = {{"first", "1"}, {"second", "2"}};
    assay_error error;
    for (int i = 0; i < 2; i++) {
        records_locate(&writers[i], *state, &(assay_device_info){"cpu", .name = "shared"});
        ASSERT_OK(records_load(&writers[i], &error), &error);
    }
    for (int i = 0; i < 2; i++)
        ASSERT_OK(records_change(&writers[i], &changes[i], 1, &error), &error);
    assert_string_equal(records_find(&writers[1], "first"), "1");

    temporary_write_text(*state, "cpu-shared-0.txt", "assay tuning records 2\n");
    ASSERT_FAILS(records_change(&writers[0], changes, 1, &error), &error, ASSAY_ERROR_FILE,
                 "it is of version 2");
    records_free(&writers[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(losers_and_failures_are_dropped_and_the_winner_is_kept),
        cmocka_unit_test(a_lucky_winner_does_not_replace_the_usual_one),
        cmocka_unit_test(only_four_challengers_reach_the_final),
        cmocka_unit_test(a_late_failure_never_wins),
        cmocka_unit_test(an_interrupted_search_resumes),
        cmocka_unit_test(the_last_shard_decides),
        cmocka_unit_test(a_writer_keeps_what_another_wrote_meanwhile),
    };
    return cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
}
