// assay check and assay bench
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "interrupt.h"
#include "output/output.h"
#include "session.h"

// A plain check would drown in variants that were never meant for a case.
static bool is_worth_a_row(const session *self, const job *job, const result *result) {
    const options *options = self->options;
    bool chosen_case = options->settings.count + options->inputs.count > 0;
    return !result->subject.refusal || options->verbose || options->all ||
           result->subject.variant->planned || result_was_spared(result) ||
           ((job->only || result->subject.variant->call) &&
            (chosen_case || self->runner.mode == RUN_BENCH));
}

static assay_status make_room(session *self, int count, assay_error *error) {
    result *results =
        realloc(self->results, (size_t)(self->result_count + count) * sizeof *results);
    if (!results)
        return FAIL_NO_MEMORY(error);
    self->results = results;
    return ASSAY_OK;
}

static assay_status run_case(session *self, const job *job, int index, assay_error *error) {
    TRY(make_room(self, MOST_SUBJECTS, error));
    result *fresh = self->results + self->result_count;
    int count;
    table_progress(self, index);
    session_aim_dump(self, index);
    const test_case *test_case = &self->cases.cases[index];
    interrupt_allow();
    assay_status status =
        session_kernel(self, test_case)
            ? worker_run(self, &self->runner, index, fresh, &count, error)
            : runner_run(&self->runner, test_case, job->only, fresh, &count, error);
    if (status == ASSAY_OK)
        status = runner_review_limits(&self->runner, fresh, count, error);
    interrupt_defer();
    table_progress(self, -1);
    for (int i = 0; i < count; i++) {
        if (is_worth_a_row(self, job, &fresh[i])) {
            table_add(self, &fresh[i]);
            self->results[self->result_count++] = fresh[i];
        }
    }
    return status;
}

static assay_status run_layer(session *self, const test_case *layer, assay_error *error) {
    TRY(make_room(self, TOTAL_COUNT, error));
    result totals[TOTAL_COUNT];
    interrupt_allow();
    assay_status status =
        runner_run_layer(&self->runner, layer, self->results, self->result_count, totals, error);
    interrupt_defer();
    bool has_verdict = status == ASSAY_OK || totals[TOTAL_ONE_BATCH].subject.verdict.fault;
    if (has_verdict)
        table_add_totals(self, totals);
    for (int i = 0; i < TOTAL_COUNT; i++) {
        if (has_verdict && (totals[i].timing || i == TOTAL_ONE_BATCH))
            self->results[self->result_count++] = totals[i];
        else
            free(totals[i].timing);
    }
    return status;
}

static assay_status run_jobs(session *self, assay_error *error) {
    if (self->runner.mode == RUN_BENCH) {
        interrupt_allow();
        assay_status status = limits_measure(self->runner.device, &self->runner.limits, error);
        interrupt_defer();
        TRY(status);
    }
    table_begin(self);
    for (const job *job = self->jobs; job < self->jobs + self->job_count; job++)
        for (int i = job->first; i < job->end; i++)
            if (session_has_case(self, i))
                TRY(run_case(self, job, i, error));
    for (int i = 0; i < self->layers.count; i++)
        TRY(run_layer(self, &self->layers.cases[i], error));
    table_end(self, (clock_us() - self->start_us) * 1e-6);
    return ASSAY_OK;
}

static assay_status run_model(session *self, assay_error *error) {
    interrupt_allow();
    assay_status status = session_run_model(self, error);
    interrupt_defer();
    return status;
}

static assay_status write_results(const session *self, const char *path,
                                  void format(const session *, text *), assay_error *error) {
    if (!path)
        return ASSAY_OK;
    text out = {0};
    format(self, &out);
    assay_status status = output_write(path, &out, error);
    text_free(&out);
    return status;
}

// Peers do not count.
static bool any_ran(const session *self) {
    for (int i = 0; i < self->result_count; i++)
        if (!self->results[i].subject.refusal && !self->results[i].subject.variant->call)
            return true;
    return false;
}

// What was measured before an error is kept, but nothing at all never replaces an older file.
static assay_status save_results(const session *self, assay_error *error) {
    if (!any_ran(self))
        return ASSAY_OK;
    assay_status json = write_results(self, self->options->json, results_as_json, error);
    TRY(write_results(self, self->options->csv, results_as_csv, error));
    return json;
}

// The files come first, since whatever read the table may be gone or stuck.
static void save_after_interrupt(void *user) {
    session so_far = *(const session *)user, *self = &so_far;
    self->is_incomplete = true;
    if (self->model && self->result_count > 0) // a phase is counted from its start
        self->result_count--;
    worker_kill(&self->worker);
    assay_error error;
    assay_status status = save_results(self, &error);
    table_progress(self, -1);
    if (self->result_count > 0)
        table_end(self, (clock_us() - self->start_us) * 1e-6);
    fflush(self->table);
    if (status != ASSAY_OK)
        fprintf(stderr, "assay: %s\n", error.message);
    fprintf(stderr, "assay: interrupted, %s\n",
            any_ran(self) ? "so these results are incomplete" : "before there was any result");
}

static assay_status run_and_save(session *self, assay_error *error) {
    self->start_us = clock_us();
    TRY(interrupt_watch(save_after_interrupt, self, error));
    assay_status status = self->options->model ? run_model(self, error) : run_jobs(self, error);
    self->is_incomplete = status != ASSAY_OK;
    assay_status saved = save_results(self, error);
    interrupt_unwatch();
    return saved != ASSAY_OK ? saved : status;
}

static assay_status run(session *self, bool *any_failed, assay_error *error) {
    TRY(session_start(self, error));
    if (worker_seed())
        return worker_serve(self, error);
    if (self->options->emit)
        return session_emit(self, error);
    int lock = session_lock(self);
    assay_status status = run_and_save(self, error);
    if (lock >= 0)
        close(lock);
    for (int i = 0; i < self->result_count; i++)
        *any_failed |= self->results[i].subject.verdict.fault && !self->results[i].is_excused;
    TRY(status);
    if (self->options->shard && self->shard.index >= self->cases.count)
        return REFUSE(error, "nothing ran: there are more shards than the %d cases",
                      self->cases.count);
    return any_ran(self) ? ASSAY_OK
                         : REFUSE(error, "nothing ran: the variant takes none of these cases");
}

static assay_status run_session(const options *options, run_mode mode, bool *any_failed,
                                assay_error *error) {
    bool only_checks = mode == RUN_CHECK || mode == RUN_QUICK_CHECK;
    session self = {options, {.mode = mode, .all_variants = only_checks || options->all}};
    assay_status status = run(&self, any_failed, error);
    session_finish(&self);
    return status;
}

assay_status command_check(const options *options, bool *any_failed, assay_error *error) {
    return run_session(options, options->quick ? RUN_QUICK_CHECK : RUN_CHECK, any_failed, error);
}

assay_status command_bench(const options *options, bool *any_failed, assay_error *error) {
    return run_session(options, options->once ? RUN_ONCE : RUN_BENCH, any_failed, error);
}
