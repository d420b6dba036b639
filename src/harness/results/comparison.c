#include "harness/results/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "harness/results/index.h"
#include "harness/results/versions.h"

const char *const change_names[CHANGE_COUNT] = {
    [CHANGE_FASTER] = "faster",
    [CHANGE_SLOWER] = "slower",
    [CHANGE_SAME] = "the same",
    [CHANGE_UNCLEAR] = "unclear",
    [CHANGE_STOPPED_PASSING] = "stopped passing",
    [CHANGE_STARTED_PASSING] = "started passing",
    [CHANGE_NEVER_PASSED] = "passed in neither",
    [CHANGE_NOT_TIMED] = "passed but not timed",
    [CHANGE_REMOVED] = "only before",
    [CHANGE_ADDED] = "only after",
};

// ---- Judging a pair ----

static assay_status measure_ratio(result_pair *self, assay_error *error) {
    const saved_result *before = self->before, *after = self->after;
    if (before->sample_count >= FEWEST_SAMPLES && after->sample_count >= FEWEST_SAMPLES)
        return estimate_ratio(before->samples_us, before->sample_count, after->samples_us,
                              after->sample_count, &self->ratio, error);
    // A sum has no samples: take the furthest that the two intervals allow.
    estimate old = before->time_us, new = after->time_us;
    self->ratio = (estimate){new.median / old.median, new.low / old.high, new.high / old.low};
    return ASSAY_OK;
}

static change change_of_ratio(estimate ratio, double margin) {
    double above = 1 + margin, below = 1 / above;
    if (ratio.low > above)
        return CHANGE_SLOWER;
    if (ratio.high < below)
        return CHANGE_FASTER;
    return ratio.low >= below && ratio.high <= above ? CHANGE_SAME : CHANGE_UNCLEAR;
}

static assay_status judge(result_pair *self, double margin, assay_error *error) {
    const saved_result *before = self->before, *after = self->after;
    if (!before || !after) {
        self->change = before ? CHANGE_REMOVED : CHANGE_ADDED;
    } else if (before->status != SAVED_PASS) {
        self->change = after->status == SAVED_PASS ? CHANGE_STARTED_PASSING : CHANGE_NEVER_PASSED;
    } else if (after->status != SAVED_PASS) {
        self->change = CHANGE_STOPPED_PASSING;
    } else if (!before->is_timed || !after->is_timed) {
        self->change = CHANGE_NOT_TIMED;
    } else {
        TRY(measure_ratio(self, error));
        self->change = change_of_ratio(self->ratio, margin);
    }
    return ASSAY_OK;
}

// ---- Finding pairs ----

typedef struct indexed_run {
    const saved_result *results;
    int result_count;
    saved_index cases;
} indexed_run;

static bool index_run(const saved_run *run, indexed_run *self) {
    *self = (indexed_run){run->results, run->result_count};
    if (!saved_index_new(&self->cases, (size_t)run->result_count))
        return false;
    for (int i = 0; i < run->result_count; i++)
        saved_index_add(&self->cases, saved_case_key(&run->results[i], NULL), i);
    return true;
}

// What stands for a case whatever its variant is called: the library's choice, or the only result.
static const saved_result *representative(const indexed_run *run, const saved_result *test_case) {
    const saved_result *last = NULL;
    int count = 0;
    FOR_EACH_ENTRY (entry, &run->cases, saved_case_key(test_case, NULL)) {
        const saved_result *next = &run->results[entry->place];
        if (!saved_cases_match(next, test_case, NULL))
            continue;
        if (next->is_choice)
            return next;
        last = next;
        count++;
    }
    return count == 1 ? last : NULL;
}

static const saved_result *find_namesake(const indexed_run *run, const bool *taken,
                                         const saved_result *wanted) {
    FOR_EACH_ENTRY (entry, &run->cases, saved_case_key(wanted, NULL)) {
        const saved_result *next = &run->results[entry->place];
        if (!taken[entry->place] && strcmp(next->variant, wanted->variant) == 0 &&
            saved_cases_match(next, wanted, NULL))
            return next;
    }
    return NULL;
}

// A new choice is what the library's callers feel, so it gets a pair even beside a namesake.
static const saved_result *find_successor(const indexed_run *before, const indexed_run *after,
                                          const saved_result *old, const saved_result *namesake) {
    if (namesake && (!old->is_choice || namesake->is_choice))
        return NULL;
    const saved_result *heir = representative(after, old);
    bool is_other = heir && strcmp(heir->variant, old->variant) != 0;
    return is_other && representative(before, old) == old ? heir : NULL;
}

static void find_namesakes(const indexed_run *before, const indexed_run *after, pairing *found) {
    for (int i = 0; i < before->result_count; i++) {
        found->partners[i] = find_namesake(after, found->taken, &before->results[i]);
        if (found->partners[i])
            found->taken[found->partners[i] - after->results] = true;
    }
}

static void list_pairs(const indexed_run *before, const indexed_run *after, const pairing *found,
                       comparison *self) {
    bool *taken = found->taken;
    for (int i = 0; i < before->result_count; i++) {
        const saved_result *old = &before->results[i], *partner = found->partners[i];
        const saved_result *successor = find_successor(before, after, old, partner);
        if (partner || !successor)
            self->pairs[self->count++] = (result_pair){old, partner};
        if (successor)
            self->pairs[self->count++] = (result_pair){old, successor};
    }
    for (int i = 0; i < self->count; i++)
        if (self->pairs[i].after)
            taken[self->pairs[i].after - after->results] = true;
    for (int i = 0; i < after->result_count; i++)
        if (!taken[i])
            self->pairs[self->count++] = (result_pair){NULL, &after->results[i]};
}

assay_status compare_runs(const saved_run *before, const saved_run *after, double margin,
                          comparison *self, assay_error *error) {
    int most_pairs = 2 * before->result_count + after->result_count;
    *self = (comparison){calloc((size_t)most_pairs, sizeof *self->pairs)};
    pairing found = {
        .partners = (const saved_result **)calloc((size_t)before->result_count, sizeof(void *)),
        .taken = calloc((size_t)after->result_count, sizeof(bool))};
    indexed_run runs[2] = {0};
    bool has_room = self->pairs && found.partners && found.taken && index_run(before, &runs[0]) &&
                    index_run(after, &runs[1]);
    if (has_room)
        find_namesakes(&runs[0], &runs[1], &found);
    has_room = has_room && pair_versions(before, after, &found);
    if (has_room)
        list_pairs(&runs[0], &runs[1], &found, self);
    self->ambiguous = found.ambiguous;
    saved_index_free(&runs[0].cases);
    saved_index_free(&runs[1].cases);
    free((void *)found.partners);
    free(found.taken);
    if (!has_room)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < self->count; i++)
        TRY(judge(&self->pairs[i], margin, error));
    return ASSAY_OK;
}
