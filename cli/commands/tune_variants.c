// Tuning a built-in op: the candidates are the variants that could replace the library's own
// choice.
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
        if (variant_can_replace(next, usual, problem) &&
            !variant_plan(next, problem, &device->capabilities, &(plan){0})) {
            self->variants[self->count] = next;
            self->names[self->count++] = next->name;
        }
    }
}

static assay_status measure(void *user, search_stage stage, const int *candidates, int count,
                            timing *timings, assay_error *error) {
    const contest *self = user;
    const variant *lineup[MOST_SUBJECTS + 1] = {0};
    for (int i = 0; i < count; i++)
        lineup[i] = self->variants[candidates[i]];
    runner runner;
    TRY(tuner_runner(self->tuner, stage, candidates[0], &runner, error));
    runner.lineup = lineup;

    result results[MOST_SUBJECTS];
    assay_status status = runner_run(&runner, self->test_case, NULL, results, &count, error);
    for (int i = 0; i < count; i++)
        for (int candidate = 0; candidate < self->count;
             candidate++) // after an error, some are missing
            if (self->variants[candidate] == results[i].subject.variant)
                tuner_take_result(self->tuner, stage, candidate, &results[i], &timings[i]);
    return status;
}

assay_status tune_variants(tuner *self, const test_case *test_case, assay_error *error) {
    text settings = {0};
    case_describe(test_case, &settings);
    printf("%s %s\n", test_case->op->name, text_string(&settings));
    fflush(stdout);
    text_free(&settings);
    self->cases++;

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
