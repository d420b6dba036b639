#include "harness/bench/search.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/bench/record_writer.h"

// Glances are short, and may come from different runs, so only a clear loser is dropped.
#define CLEARLY_SLOWER 1.15

// The usual candidate stays unless it is surely slower by this much.
#define WORTH_A_CHANGE 1.01

enum { USUAL = 0, MOST_CHALLENGERS = 4 };

// A candidate's glance. Its record is "KEY / NAME", and holds the estimate or "failed".
typedef struct glance {
    text key;
    char value[64];
    bool is_taken, failed;
    estimate time_us;
} glance;

typedef struct searcher {
    const search *search;
    glance *glances;
    tuning_record *changes; // room for every glance and the winner
    timing *timings;        // MOST_SUBJECTS of them
} searcher;

static assay_status searcher_new(searcher *self, const search *search, assay_error *error) {
    *self = (searcher){search, calloc((size_t)search->count, sizeof(glance)),
                       calloc((size_t)search->count + 1, sizeof(tuning_record)),
                       calloc(MOST_SUBJECTS, sizeof(timing))};
    bool has_room = self->glances && self->changes && self->timings;
    for (int i = 0; has_room && i < search->count; i++) {
        text_add(&self->glances[i].key, "%s / %s", search->key, search->names[i]);
        has_room = !self->glances[i].key.failed;
    }
    return has_room ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

static void searcher_free(searcher *self) {
    for (int i = 0; self->glances && i < self->search->count; i++)
        text_free(&self->glances[i].key);
    free(self->glances);
    free(self->changes);
    free(self->timings);
}

// ---- Records ----

// Returns how many have been taken. One whose record makes no sense has not.
static int read_glances(searcher *self) {
    int taken = 0;
    for (glance *next = self->glances; next < self->glances + self->search->count; next++) {
        const char *value = records_find(self->search->records, text_string(&next->key));
        if (value) {
            char *rest;
            next->time_us.median = strtod(value, &rest);
            next->time_us.low = strtod(rest, &rest);
            next->time_us.high = strtod(rest, &rest);
            next->failed = strcmp(value, "failed") == 0;
            next->is_taken = next->failed || (next->time_us.high > 0 && !*rest);
        }
        taken += next->is_taken;
    }
    return taken;
}

static assay_status save_glances(searcher *self, const int *group, int count, assay_error *error) {
    for (int i = 0; i < count; i++) {
        glance *next = &self->glances[group[i]];
        estimate time = self->timings[i].time_us;
        snprintf(next->value, sizeof next->value, "%g %g %g", time.median, time.low, time.high);
        self->changes[i] = (tuning_record){text_string(&next->key),
                                           self->timings[i].sample_count ? next->value : "failed"};
    }
    return records_change(self->search->records, self->changes, count, error);
}

// Replaces the glances with the winner's name, which may be NULL.
static assay_status conclude(searcher *self, const char *winner, assay_error *error) {
    int count = self->search->count;
    for (int i = 0; i < count; i++)
        self->changes[i] = (tuning_record){text_string(&self->glances[i].key), NULL};
    self->changes[count] = (tuning_record){self->search->key, winner};
    return records_change(self->search->records, self->changes, count + 1, error);
}

// ---- Stages ----

static assay_status take_glances(searcher *self, assay_error *error) {
    const search *search = self->search;
    for (int next = search->shard_first; next < search->count;) {
        int group[MOST_SUBJECTS], count = 0;
        for (; next < search->count && count < search->group; next += search->shard_count)
            if (!self->glances[next].is_taken)
                group[count++] = next;
        if (count == 0)
            break;
        TRY(search->measure(search->user, STAGE_GLANCE, group, count, self->timings, error));
        TRY(save_glances(self, group, count, error));
    }
    return ASSAY_OK;
}

static bool is_among(int candidate, const int *list, int count) {
    for (int i = 0; i < count; i++)
        if (list[i] == candidate)
            return true;
    return false;
}

// The usual candidate if it passes, then the fastest others that are not clear losers.
static int pick_finalists(const searcher *self, int finalists[1 + MOST_CHALLENGERS]) {
    const glance *glances = self->glances;
    double bar_us = INFINITY;
    for (int i = 0; i < self->search->count; i++)
        if (!glances[i].failed)
            bar_us = fmin(bar_us, CLEARLY_SLOWER * glances[i].time_us.high);
    int count = 0;
    if (!glances[USUAL].failed)
        finalists[count++] = USUAL;
    for (int place = 0; place < MOST_CHALLENGERS; place++) {
        int best = USUAL;
        for (int i = USUAL + 1; i < self->search->count; i++)
            if (!glances[i].failed && !is_among(i, finalists, count) &&
                glances[i].time_us.low <= bar_us &&
                (best == USUAL || glances[i].time_us.median < glances[best].time_us.median))
                best = i;
        if (best != USUAL)
            finalists[count++] = best;
    }
    return count;
}

// Sets `*fastest` to the best rival's place among them, or to -1 if any of them fails.
static assay_status race(searcher *self, search_stage stage, const int *rivals, int count,
                         int *fastest, assay_error *error) {
    const timing *timings = self->timings;
    TRY(self->search->measure(self->search->user, stage, rivals, count, self->timings, error));
    *fastest = 0;
    for (int i = 0; i < count; i++) {
        if (timings[i].sample_count == 0) {
            self->glances[rivals[i]].failed = true;
            *fastest = -1;
        } else if (*fastest >= 0 && timings[i].time_us.median < timings[*fastest].time_us.median) {
            *fastest = i;
        }
    }
    return ASSAY_OK;
}

// The best of several noisy times looks too good, so the decision rests on new samples alone.
static assay_status confirm(searcher *self, int winner, search_outcome *outcome,
                            assay_error *error) {
    const int rivals[] = {winner, USUAL};
    bool is_contested = winner != USUAL && !self->glances[USUAL].failed;
    int fastest;
    TRY(race(self, STAGE_CONFIRM, rivals, 1 + is_contested, &fastest, error));
    if (fastest < 0)
        return ASSAY_OK;
    const timing *best = &self->timings[0], *usual = &self->timings[is_contested];
    if (is_contested) {
        estimate gain;
        TRY(estimate_ratio(best->samples_us, best->sample_count, usual->samples_us,
                           usual->sample_count, &gain, error));
        if (!(gain.low > WORTH_A_CHANGE)) {
            winner = USUAL;
            best = usual;
        }
    }
    outcome->end = SEARCH_WON;
    outcome->winner = winner;
    outcome->time_us = best->time_us.median;
    outcome->usual_us = self->glances[USUAL].failed ? 0 : usual->time_us.median;
    return ASSAY_OK;
}

// A round that ends with no winner has lost a candidate to a late failure, so the rounds end.
static assay_status decide(searcher *self, search_outcome *outcome, assay_error *error) {
    outcome->end = SEARCH_ALL_FAILED;
    while (outcome->end != SEARCH_WON) {
        int finalists[1 + MOST_CHALLENGERS], fastest = 0;
        int count = pick_finalists(self, finalists);
        if (count == 0)
            return conclude(self, NULL, error);
        if (count > 1)
            TRY(race(self, STAGE_FINAL, finalists, count, &fastest, error));
        if (fastest >= 0)
            TRY(confirm(self, finalists[fastest], outcome, error));
    }
    return conclude(self, self->search->names[outcome->winner], error);
}

static assay_status run(searcher *self, search_outcome *outcome, assay_error *error) {
    const search *search = self->search;
    const char *known = records_find(search->records, search->key);
    for (int i = 0; known && i < search->count; i++) {
        if (strcmp(search->names[i], known) == 0) {
            *outcome = (search_outcome){SEARCH_KNOWN, i};
            return ASSAY_OK;
        }
    }
    *outcome = (search_outcome){SEARCH_INCOMPLETE, .resumed = read_glances(self)};
    TRY(take_glances(self, error));
    if (read_glances(self) == search->count)
        TRY(decide(self, outcome, error));
    for (int i = 0; i < search->count; i++)
        outcome->failed += self->glances[i].failed;
    return ASSAY_OK;
}

assay_status search_run(const search *self, search_outcome *outcome, assay_error *error) {
    searcher searcher;
    assay_status status = searcher_new(&searcher, self, error);
    if (status == ASSAY_OK)
        status = run(&searcher, outcome, error);
    searcher_free(&searcher);
    return status;
}

assay_status search_forget(const search *self, assay_error *error) {
    searcher searcher;
    assay_status status = searcher_new(&searcher, self, error);
    if (status == ASSAY_OK)
        status = conclude(&searcher, NULL, error);
    searcher_free(&searcher);
    return status;
}
