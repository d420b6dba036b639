// Tuning a built-in op: the candidates are the variants that could replace the library's own
// choice.
#include <stdlib.h>

#include "runtime/choice.h"
#include "tune.h"

typedef struct contest {
    tuner *tuner;
    const test_case *test_case;
    const variant *variants[MOST_SUBJECTS];
    const char *names[MOST_SUBJECTS];
    int count;
} contest;

static void find_candidates(contest *self, const problem *problem) {
    const assay_device *device = self->tuner->session.runner.device;
    const variant *list = backend_variants(device->backend, problem->op);
    const variant *usual = variant_choose(list, problem, &device->capabilities, &(plan){0});
    for (const variant *next = usual; next && next->name; next++) { // those before it refuse
        if (variant_can_replace(next, usual) &&
            !variant_plan(next, problem, &device->capabilities, &(plan){0})) {
            self->variants[self->count] = next;
            self->names[self->count++] = next->name;
        }
    }
}

static void print_failure(const contest *self, search_stage stage, const result *result) {
    text failure = {0};
    text_add(&failure, "%s\n    replay: ", result->subject.verdict.message);
    replay_command(&self->tuner->session, result, &failure);
    tuner_print_step(stage, result->subject.variant->name, NULL, text_string(&failure));
    text_free(&failure);
}

static assay_status measure(void *user, search_stage stage, const int *candidates, int count,
                            timing *timings, assay_error *error) {
    const contest *self = user;
    const variant *lineup[MOST_SUBJECTS + 1] = {0};
    for (int i = 0; i < count; i++)
        lineup[i] = self->variants[candidates[i]];
    runner runner;
    TRY(tuner_runner(self->tuner, stage, &runner, error));
    runner.lineup = lineup;
    runner.every_pattern = stage == STAGE_CONFIRM && candidates[0] != 0;

    result results[MOST_SUBJECTS];
    assay_status status = runner_run(&runner, self->test_case, NULL, results, &count, error);
    for (int i = 0; i < count; i++) {
        timings[i] = results[i].timing ? *results[i].timing : (timing){0};
        if (results[i].timing)
            tuner_print_step(stage, results[i].subject.variant->name, &timings[i], NULL);
        else
            print_failure(self, stage, &results[i]);
        free(results[i].timing);
    }
    return status;
}

assay_status tune_variants(tuner *self, const test_case *test_case, assay_error *error) {
    case_layout layout;
    TRY(checker_validate(self->session.runner.device, test_case, &layout, error));
    contest contest = {self, test_case};
    find_candidates(&contest, &layout.problem);
    if (contest.count == 0)
        printf("    no variant takes this case\n");
    else if (contest.count == 1)
        printf("    no other variant gives the bits of %s\n", contest.names[0]);
    if (contest.count < 2)
        return ASSAY_OK;

    problem_key key = problem_key_of(&layout.problem);
    search search = {.key = key.string,
                     .names = contest.names,
                     .count = contest.count,
                     .group = MOST_SUBJECTS, // they share one reference
                     .measure = measure,
                     .user = &contest};
    return tuner_search(self, &search, error);
}
