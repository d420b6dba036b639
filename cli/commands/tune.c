// assay tune
#include "tune.h"

#include <stdlib.h>
#include <unistd.h>

#include "harness/bench/record_writer.h"

static uint64_t seed_for(const tuner *self, search_stage stage) {
    return self->session.runner.seed ^ (stage == STAGE_CONFIRM);
}

assay_status tuner_runner(tuner *self, search_stage stage, int candidate, runner *staged,
                          assay_error *error) {
    runner *shared = &self->session.runner;
    if (!shared->limits.eviction.buffer) // not before it is needed: every case may be tuned already
        TRY(limits_measure(shared->device, &shared->limits, error));
    *staged = *shared;
    if (stage == STAGE_GLANCE)
        staged->timer.seconds = 0; // which leaves the fewest samples
    staged->seed = seed_for(self, stage);
    staged->every_pattern = stage == STAGE_CONFIRM && candidate != 0;
    return ASSAY_OK;
}

static void print_failure(const tuner *self, search_stage stage, const result *result) {
    session staged = self->session; // whose seed the command must replay
    staged.runner.seed = seed_for(self, stage);
    text replay = {0};
    replay_command(&staged, result, &replay);
    printf("FAIL: %s\n        replay: %s\n", result->subject.verdict.message, text_string(&replay));
    text_free(&replay);
}

void tuner_take_result(const tuner *self, search_stage stage, int candidate, result *result,
                       timing *taken) {
    static const char *const stages[] = {"glance", "final", "again"};
    printf("    %-6s %3d/%-3d %-28s ", stages[stage], candidate + 1, self->search->count,
           self->search->names[candidate]);
    *taken = result->timing ? *result->timing : (timing){0};
    if (result->timing)
        printf("%9s µs\n", figure_in_words(taken->time_us.median).string);
    else
        print_failure(self, stage, result);
    fflush(stdout);
    free(result->timing);
    result->timing = NULL;
}

static void print_outcome(const search *search, search_outcome outcome) {
    const char *winner = search->names[outcome.winner], *usual = search->names[0];
    if (outcome.resumed)
        printf("    %d of the %d glances were already in the records\n", outcome.resumed,
               search->count);
    if (outcome.end == SEARCH_KNOWN)
        printf("    already tuned: %s\n", winner);
    else if (outcome.end == SEARCH_INCOMPLETE)
        printf("    waits for the other shards\n");
    else if (outcome.end == SEARCH_ALL_FAILED)
        printf("    no candidate passes\n");
    else if (outcome.winner == 0)
        printf("    %s stays: nothing is surely faster\n", winner);
    else if (outcome.usual_us == 0)
        printf("    %s wins, and %s fails\n", winner, usual);
    else
        printf("    %s wins: %.2f times as fast as %s\n", winner,
               outcome.usual_us / outcome.time_us, usual);
}

assay_status tuner_search(tuner *self, search *search, assay_error *error) {
    search->records = &self->session.runner.device->records;
    const shard own = self->session.options.shard;
    search->shard_count = own.count;
    search->shard_first = (own.index + own.count - self->candidates_seen % own.count) % own.count;
    self->candidates_seen += search->count;
    self->searches++;
    if (self->options->forget) {
        TRY(search_forget(search, error));
        printf("    forgotten\n");
        return ASSAY_OK;
    }
    search_outcome outcome;
    self->search = search;
    TRY(search_run(search, &outcome, error));
    print_outcome(search, outcome);
    self->changed += outcome.winner != 0;
    self->incomplete += outcome.end == SEARCH_INCOMPLETE;
    self->failed += outcome.failed;
    return ASSAY_OK;
}

static assay_status tune_cases(tuner *self, assay_error *error) {
    session *session = &self->session;
    assay_device *device = session->runner.device;
    // Another tuner may have held the lock, and written records, since the device was opened.
    TRY(records_check_writable(&device->records, error));
    printf("%s: %s. The records are in %s\n\n", device->info.id, device->info.name,
           device->records.path);
    for (int i = 0; i < session->job_count; i++) {
        const job *job = &session->jobs[i];
        if (session->files[i])
            TRY(tune_file(self, job, error));
        for (int next = job->first; !session->files[i] && next < job->end; next++) {
            printf("[%d/%d] ", next - job->first + 1, job->end - job->first);
            TRY(tune_variants(self, &session->cases.cases[next], error));
        }
    }
    return ASSAY_OK;
}

static void print_summary(const tuner *self) {
    printf("\n%d of %d cases had a choice, and %d of those changed", self->searches, self->cases,
           self->changed);
    if (self->incomplete)
        printf("; %d wait for other shards", self->incomplete);
    if (self->failed)
        printf("; %d candidates failed", self->failed);
    printf("\n");
}

static assay_status check_subjects(const session *session, assay_error *error) {
    for (int i = 0; i < session->options.subjects.count; i++) {
        const char *word = session->options.subjects.words[i];
        if (session->jobs[i].only)
            return REFUSE(error, "tune chooses the variant, so name only the op, not '%s'", word);
        if (session->files[i] && !kernel_file_find(session->files[i], "tune"))
            return REFUSE(error, "%s has nothing to tune; add a line such as //@ tune BLOCK=64,128",
                          word);
    }
    return ASSAY_OK;
}

static bool gives_times(const session *session) {
    for (int i = 0; i < session->options.subjects.count; i++) {
        if (session->files[i] &&
            function_is_interpreted(session->files[i], session->runner.device)) {
            session_notice(session, "Triton's interpreter gives no times, so this only checks");
            return false;
        }
    }
    return session->runner.mode == RUN_BENCH;
}

static assay_status tune(tuner *self, bool *any_failed, assay_error *error) {
    session *session = &self->session;
    TRY(session_start_as_asked(session, self->options, error));
    TRY(check_subjects(session, error));
    if (!gives_times(session))
        return self->options->forget ? ASSAY_OK
                                     : check_candidates(self->options, any_failed, error);
    int lock = session_lock(session);
    assay_status status = tune_cases(self, error);
    if (lock >= 0)
        close(lock);
    TRY(status);
    if (self->searches == 0)
        return REFUSE(error, "nothing to tune: no case has candidates to choose between");
    if (!self->options->forget)
        print_summary(self);
    return ASSAY_OK;
}

assay_status command_tune(const options *options, bool *any_failed, assay_error *error) {
    tuner self = {
        .options = options,
        .session.options.mode = RUN_BENCH,
        .session.options.purpose = PURPOSE_TUNING,
        .session.observe = print_notice,
    };
    *any_failed = false;
    assay_status status = tune(&self, any_failed, error);
    *any_failed |= self.failed > 0;
    session_finish(&self.session);
    return status;
}
