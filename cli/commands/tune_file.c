// Tuning a kernel file: a case's candidates are the combinations of its `tune` values that every
// `require` allows. Each is a case of the session, and runs in the child process.
#include <stdlib.h>
#include <string.h>

#include "harness/kernel_file/tuning.h"
#include "tune.h"

// What is known of each case of one file.
typedef struct entry {
    text key, tuning;
    bool is_done;
} entry;

typedef struct contest {
    tuner *tuner;
    const job *job;
    entry *entries;
    int *cases; // of the candidates in this search, as indexes into the session's
    const char **names;
} contest;

static const kernel_case *kernel_at(const contest *self, int index) {
    const session *session = &self->tuner->session;
    return session_kernel(session, &session->cases.cases[index]);
}

static assay_status measure(void *user, search_stage stage, const int *candidates, int count,
                            timing *timings, assay_error *error) {
    const contest *self = user;
    for (int i = 0; i < count; i++) {
        int index = self->cases[candidates[i]], result_count;
        runner runner;
        TRY(tuner_runner(self->tuner, stage, candidates[i], &runner, error));
        runner.is_alone = true;
        result results[MOST_SUBJECTS];
        assay_status status =
            worker_run(&self->tuner->session, &runner, index, results, &result_count, error);
        if (result_count > 0)
            tuner_take_result(self->tuner, stage, candidates[i], results, &timings[i]);
        TRY(status);
    }
    return ASSAY_OK;
}

// Searches among all entries that have the key of entry `first`.
static assay_status tune_case(contest *self, int first, assay_error *error) {
    const char *key = text_string(&self->entries[first].key);
    search search = {
        .key = key, .names = self->names, .group = 1, .measure = measure, .user = self};
    int excluded = 0;
    for (int i = first; i < self->job->end - self->job->first; i++) {
        entry *next = &self->entries[i];
        if (strcmp(text_string(&next->key), key) != 0)
            continue;
        next->is_done = true;
        if (kernel_case_refusal(kernel_at(self, self->job->first + i))) {
            excluded++;
            continue;
        }
        self->cases[search.count] = self->job->first + i;
        self->names[search.count++] = text_string(&next->tuning);
    }
    const char *settings = key + KERNEL_KEY_HASH_LENGTH;
    printf("%s%s: %d candidates", kernel_at(self, self->job->first)->file->path, settings,
           search.count);
    if (excluded)
        printf(", and %d that a require excludes", excluded);
    printf("\n");
    fflush(stdout);
    self->tuner->cases++;
    return search.count > 0 ? tuner_search(self->tuner, &search, error) : ASSAY_OK;
}

static assay_status tune_cases(contest *self, int count, assay_error *error) {
    for (int i = 0; i < count; i++) {
        const kernel_case *kernel = kernel_at(self, self->job->first + i);
        kernel_point_key(kernel->file, &kernel->point, &self->entries[i].key);
        kernel_point_tuning(&kernel->point, &self->entries[i].tuning);
        if (self->entries[i].key.failed || self->entries[i].tuning.failed)
            return FAIL_NO_MEMORY(error);
    }
    for (int i = 0; i < count; i++)
        if (!self->entries[i].is_done)
            TRY(tune_case(self, i, error));
    return ASSAY_OK;
}

assay_status tune_file(tuner *self, const job *job, assay_error *error) {
    int count = job->end - job->first;
    contest contest = {self, job, calloc((size_t)count, sizeof(entry)),
                       calloc((size_t)count, sizeof(int)),
                       (const char **)calloc((size_t)count, sizeof(char *))};
    assay_status status = contest.entries && contest.cases && contest.names
                              ? tune_cases(&contest, count, error)
                              : FAIL_NO_MEMORY(error);
    for (int i = 0; contest.entries && i < count; i++) {
        text_free(&contest.entries[i].key);
        text_free(&contest.entries[i].tuning);
    }
    free(contest.entries);
    free(contest.cases);
    free((void *)contest.names);
    return status;
}
