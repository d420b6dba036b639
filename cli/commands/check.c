// assay check and assay bench
#include <unistd.h>

#include "base/clock.h"
#include "bench_model.h"
#include "compile_only.h"
#include "interrupt.h"
#include "output/emit.h"
#include "output/output.h"
#include "sessions.h"

typedef struct invocation {
    const options *options;
    session session;
    table table;
    double start_us;
} invocation;

static void observe(const session_event *event, void *user) {
    table *table = user;
    switch (event->kind) {
    case EVENT_NOTICE: print_notice(event, NULL); break;
    case EVENT_READY: table_begin(table); break;
    case EVENT_WORK_BEGINS:
        table_progress(table, event->case_index);
        interrupt_allow();
        break;
    case EVENT_WORK_ENDS:
        interrupt_defer();
        table_progress(table, NO_CASE);
        break;
    case EVENT_RESULT:
        if (event->results->task)
            table_fit(table, event->results);
        table_add(table, event->results);
        break;
    case EVENT_TOTALS: table_add_totals(table, event->results); break;
    }
}

static void end_table(const invocation *self) {
    table_end(&self->table, (clock_us() - self->start_us) * 1e-6);
}

static assay_status write_results(const saved_run *run, const char *path,
                                  void format(const saved_run *, text *), assay_error *error) {
    if (!path)
        return ASSAY_OK;
    text out = {0};
    format(run, &out);
    assay_status status = output_write(path, &out, error);
    text_free(&out);
    return status;
}

// What was measured before an error is kept, but nothing at all never replaces an older file.
static assay_status save_results(const invocation *self, assay_error *error) {
    const options *options = self->options;
    if (!session_any_ran(&self->session) || (!options->json && !options->csv))
        return ASSAY_OK;
    saved_run run;
    assay_status status = session_save(&self->session, &run, error);
    if (status == ASSAY_OK) {
        assay_status json = write_results(&run, options->json, saved_run_as_json, error);
        assay_status csv = write_results(&run, options->csv, saved_run_as_csv, error);
        status = csv != ASSAY_OK ? csv : json;
    }
    saved_run_free(&run);
    return status;
}

// The files come first, since whatever read the table may be gone or stuck.
static void save_after_interrupt(void *user) {
    invocation so_far = *(const invocation *)user;
    session *session = &so_far.session;
    so_far.table.session = session;
    session->is_incomplete = true;
    if (session->model && session->result_count > 0) // a phase is counted from its start
        session->result_count--;
    worker_kill(&session->worker);
    assay_error error;
    assay_status status = save_results(&so_far, &error);
    table_progress(&so_far.table, NO_CASE);
    if (session->result_count > 0)
        end_table(&so_far);
    fflush(so_far.table.file);
    if (status != ASSAY_OK)
        fprintf(stderr, "assay: %s\n", error.message);
    fprintf(stderr, "assay: interrupted, %s\n",
            session_any_ran(session) ? "so these results are incomplete"
                                     : "before there was any result");
}

static assay_status run_cases(invocation *self, assay_error *error) {
    TRY(session_run(&self->session, error));
    end_table(self);
    return ASSAY_OK;
}

static assay_status run_model(invocation *self, assay_error *error) {
    interrupt_allow();
    assay_status status = bench_model(&self->session, self->options, &self->table, error);
    interrupt_defer();
    self->session.is_incomplete = status != ASSAY_OK;
    return status;
}

static assay_status run_and_save(invocation *self, assay_error *error) {
    self->start_us = clock_us();
    TRY(interrupt_watch(save_after_interrupt, self, error));
    assay_status status = self->options->model ? run_model(self, error) : run_cases(self, error);
    assay_status saved = save_results(self, error);
    interrupt_unwatch();
    return saved != ASSAY_OK ? saved : status;
}

static assay_status run(invocation *self, assay_error *error) {
    TRY(bench_model_check_options(self->options, error));
    TRY(session_start_as_asked(&self->session, self->options, error));
    if (self->options->emit)
        return session_emit(&self->session, error);
    int lock = session_lock(&self->session);
    assay_status status = run_and_save(self, error);
    if (lock >= 0)
        close(lock);
    TRY(status);
    return session_check_any_ran(&self->session, error);
}

static assay_status run_in_mode(const options *options, run_mode mode, bool is_tuning,
                                bool *any_failed, assay_error *error) {
    bool is_piped = is_standard_output(options->json) || is_standard_output(options->csv);
    invocation self = {
        .options = options,
        .session.options.mode = mode,
        .session.options.purpose = is_tuning        ? PURPOSE_TUNING
                                   : options->model ? PURPOSE_MODEL
                                   : options->emit  ? PURPOSE_SOURCES
                                                    : PURPOSE_RESULTS,
        .session.observe = observe,
        .session.observer = &self.table,
        .table.session = &self.session,
        .table.file = is_piped ? stderr : stdout,
        .table.verbose = options->verbose,
    };
    assay_status status = run(&self, error);
    *any_failed = session_any_failed(&self.session);
    session_finish(&self.session);
    return status;
}

assay_status command_check(const options *options, bool *any_failed, assay_error *error) {
    if (options->compile_only)
        return compile_kernel_files(options, any_failed, error);
    return run_in_mode(options, options->quick ? RUN_QUICK_CHECK : RUN_CHECK, false, any_failed,
                       error);
}

assay_status command_bench(const options *options, bool *any_failed, assay_error *error) {
    return run_in_mode(options, options->once ? RUN_ONCE : RUN_BENCH, false, any_failed, error);
}

assay_status check_candidates(const options *options, bool *any_failed, assay_error *error) {
    return run_in_mode(options, RUN_QUICK_CHECK, true, any_failed, error);
}
