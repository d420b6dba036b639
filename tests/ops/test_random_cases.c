// Every variant of every op, through the checker, on cases drawn at random. docs/testing.md lists
// the variables that choose the device, the seed, the op and how long it goes on.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "harness/bench/runner.h"
#include "support/devices.h"
#include "support/levels.h"
#include "support/random_cases.h"

typedef struct search {
    runner runner;
    uint64_t seed;
    bool is_brief; // a few ops, and only their first variants: software compiles slowly
    case_source sources[OP_END];
    int passes[OP_END][MOST_SUBJECTS];
    int draws, judged_draws, failures;
} search;

static const variant *variants_of(const search *self, int kind) {
    return backend_variants(self->runner.device->backend, op_of(kind));
}

static bool is_wanted(int kind) {
    const char *wanted = getenv("ASSAY_TEST_OP");
    return !wanted || strcmp(wanted, op_of(kind)->name) == 0;
}

static void report(search *self, const test_case *drawn, int64_t round, const char *name,
                   const char *message) {
    text line = {0};
    case_source_describe(&self->sources[op_kind(drawn->op)], drawn, &line);
    print_error("Round %" PRId64 " of seed %" PRIu64 ", %s: %s\n", round, self->seed, name,
                text_string(&line));
    print_error("    %s\n", message);
    text_free(&line);
    self->failures++;
}

static void check_draw(search *self, int kind, int64_t round, int index) {
    uint64_t seed = random_at(random_at(self->seed, (uint64_t)round),
                              (uint64_t)kind * MOST_SUBJECTS + (uint64_t)index);
    const variant *variants = variants_of(self, kind);
    test_case drawn = case_source_draw(&self->sources[kind], &variants[index], seed);
    self->runner.seed = seed;
    result results[MOST_SUBJECTS];
    int count;
    assay_error error;
    assay_status status =
        runner_run(&self->runner, &drawn, self->is_brief ? &(subject){.variant = variants} : NULL,
                   results, &count, &error);
    bool taken = false, judged = false;
    for (int i = 0; i < count; i++) {
        const subject *subject = &results[i].subject;
        fault found = subject->verdict.fault;
        if (found && found != FAULT_UNCHECKABLE && !results[i].is_excused)
            report(self, &drawn, round, subject->variant->name, subject->verdict.message);
        self->passes[kind][subject->variant - variants] += subject_is_passing(subject);
        judged |= subject_is_passing(subject);
        taken |= !subject->refusal;
    }
    if (status != ASSAY_OK || !taken)
        report(self, &drawn, round, "the checker",
               status ? error.message : "no variant takes this valid call");
    REQUIRE(status != ASSAY_ERROR_DEVICE, "the device is lost");
    self->draws++;
    self->judged_draws += judged;
}

// A round has a draw for each variant, on which the others that accept it are checked too.
static void run_rounds(search *self, int64_t rounds) {
    double deadline_us = clock_us() + 1e6 * (double)environment_number("ASSAY_TEST_SECONDS", 86400);
    for (int64_t round = environment_number("ASSAY_TEST_FIRST_ROUND", 0); rounds--; round++)
        for (int kind = OP_FIRST; kind < OP_END; kind++)
            FOR_EACH (i, variants_of(self, kind)) {
                if (clock_us() > deadline_us)
                    return;
                if (is_wanted(kind) && (!self->is_brief || (i == 0 && kind % 4 == OP_FIRST)))
                    check_draw(self, kind, round, i);
            }
}

// Returns how many variants passed no draw.
static int summarize(const search *self) {
    int missed = 0;
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        const variant *variants = variants_of(self, kind);
        text line = {0};
        FOR_EACH (i, variants) {
            text_add(&line, " %s %d", variants[i].name, self->passes[kind][i]);
            bool is_lacking = lacks_level_of(&self->runner.device->capabilities, &variants[i]);
            missed += is_wanted(kind) && !self->passes[kind][i] && !is_lacking;
        }
        if (is_wanted(kind))
            print_message("%s:%s\n", op_of(kind)->name, text_string(&line));
        text_free(&line);
    }
    print_message("%d draws, %d failures\n", self->draws, self->failures);
    return missed;
}

DEVICE_TEST(every_variant_is_right_on_random_cases) {
    search *self = testbed_memory(bed, 1, sizeof *self);
    self->runner = (runner){bed->device, .mode = RUN_QUICK_CHECK, .all_variants = true};
    self->seed = (uint64_t)environment_number("ASSAY_TEST_SEED", 1);
    bool is_emulated = bed->device->info.is_emulated;
    int64_t rounds = environment_number("ASSAY_TEST_ROUNDS", bed->is_cpu ? 10 : 1);
    self->is_brief = is_emulated && !bed->is_metal && !getenv("ASSAY_TEST_ROUNDS");
    print_message("Seed %" PRIu64 ", %" PRId64 " rounds\n", self->seed, rounds);

    ASSERT_OK(team_new(1, &self->runner.team, &bed->error), &bed->error);
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        case_source_open(&self->sources[kind], op_of(kind), &bed->device->capabilities,
                         bed->is_cpu || is_emulated ? 4e6 : 1e8);
    run_rounds(self, rounds);
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        case_source_close(&self->sources[kind]);
    team_free(self->runner.team);

    int missed = summarize(self);
    assert_int_equal(self->failures, 0);
    REQUIRE(self->draws > 0 && self->judged_draws >= 0.9 * self->draws,
            "only %d draws had a bound that could tell", self->judged_draws);
    bool runs_every_variant = bed->device->capabilities.simd && !getenv("ASSAY_TEST_SECONDS");
    REQUIRE(!missed || !runs_every_variant, "%d variants passed no draw", missed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_variant_is_right_on_random_cases)};
    return run_on_every_device(tests, COUNT_OF(tests));
}
