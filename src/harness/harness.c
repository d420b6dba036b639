// <assay/harness.h>
#include <assay/harness.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sizes.h"
#include "harness/report/report.h"
#include "harness/session/file_kinds.h"
#include "harness/session/session.h"

struct assay_harness_results {
    saved_run run;
    assay_harness_result *rows; // in the run's memory
};

_Static_assert((int)ASSAY_HARNESS_PASS == SAVED_PASS && (int)ASSAY_HARNESS_FAIL == SAVED_FAIL &&
                   (int)ASSAY_HARNESS_SKIP == SAVED_SKIP,
               "a verdict is a saved_status");

// ---- Results ----

static assay_status make_rows(assay_harness_results *self, assay_error *error) {
    self->rows = saved_allocate(&self->run, (size_t)self->run.result_count, sizeof *self->rows);
    if (!self->rows)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < self->run.result_count; i++) {
        const saved_result *next = &self->run.results[i];
        self->rows[i] = (assay_harness_result){
            .op = next->op,
            .subject = next->variant,
            .settings = next->label,
            .verdict = (assay_harness_verdict)next->status,
            .message = next->note,
            .of_bound = next->of_bound,
            .time_us = next->is_timed ? next->time_us.median : 0,
            .of_limit = next->is_timed ? next->of_limit : 0,
        };
    }
    return ASSAY_OK;
}

// Takes over a run that was made with this status. Returns NULL on failure.
static assay_harness_results *results_of(saved_run *run, assay_status status, assay_error *error) {
    assay_harness_results *self = status == ASSAY_OK ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        if (status == ASSAY_OK)
            (void)FAIL_NO_MEMORY(error);
        saved_run_free(run);
        return NULL;
    }
    self->run = *run;
    if (make_rows(self, error) == ASSAY_OK)
        return self;
    assay_harness_free(self);
    return NULL;
}

assay_harness_results *assay_harness_read(const char *path, assay_error *error) {
    saved_run run = {0};
    assay_status status =
        path ? saved_run_read(path, &run, error) : REFUSE(error, "the path is NULL");
    return results_of(&run, status, error);
}

void assay_harness_free(assay_harness_results *results) {
    if (results)
        saved_run_free(&results->run);
    free(results);
}

const assay_harness_result *assay_harness_get(const assay_harness_results *results, int index) {
    return results && index >= 0 && index < results->run.result_count ? &results->rows[index]
                                                                      : NULL;
}

bool assay_harness_passed(const assay_harness_results *results) {
    if (!results || results->run.is_incomplete)
        return false;
    bool any_ran = false;
    for (int i = 0; i < results->run.result_count; i++) {
        const saved_result *next = &results->run.results[i];
        if (next->status == SAVED_FAIL && !next->is_excused)
            return false;
        any_ran |= next->status != SAVED_SKIP;
    }
    return any_ran;
}

// The report counts on what the reader promises of text and of figures, so a run goes through it.
static void draw_report(const saved_run *run, text *out) {
    text json = {0};
    saved_run_as_json(run, &json);
    mapped_file contents = {.data = (const uint8_t *)json.data, .bytes = json.length};
    saved_run checked = {0};
    if (!json.failed && saved_run_parse(run->path, contents, &checked, NULL) == ASSAY_OK)
        report_write(&checked, 1, out);
    else
        out->failed = true;
    saved_run_free(&checked);
    text_free(&json);
}

assay_status assay_harness_write(const assay_harness_results *results, assay_harness_format format,
                                 const char *path, assay_error *error) {
    static const struct {
        const file_kind *kind;
        void (*write)(const saved_run *run, text *out);
    } formats[] = {
        [ASSAY_HARNESS_JSON] = {&kind_json_results, saved_run_as_json},
        [ASSAY_HARNESS_CSV] = {&kind_csv_results, saved_run_as_csv},
        [ASSAY_HARNESS_HTML] = {&kind_report, draw_report},
    };
    if (!results || !path)
        return REFUSE(error, "the %s NULL", path ? "results are" : "path is");
    if ((unsigned)format > ASSAY_HARNESS_HTML)
        return REFUSE(error, "there is no format %d", (int)format);
    TRY(file_kind_check(formats[format].kind, path, "assay_harness_write", error));
    text out = {0};
    formats[format].write(&results->run, &out);
    assay_status status =
        out.failed ? FAIL_NO_MEMORY(error) : file_replace(path, out.data, out.length, error);
    text_free(&out);
    return status;
}

// ---- Running ----

static assay_status read_list(const char *name, const char *const *given, word_list *list,
                              assay_error *error) {
    for (; given && *given; given++) {
        if (list->count == MOST_WORDS)
            return REFUSE(error, "there may be at most %d %s", MOST_WORDS, name);
        list->words[list->count++] = *given;
    }
    return ASSAY_OK;
}

static assay_status check_seconds(const char *name, double seconds, assay_error *error) {
    if (seconds >= 0 && seconds <= MOST_SECONDS)
        return ASSAY_OK;
    return REFUSE(error, "%s must be from 0 to %g, not %g", name, MOST_SECONDS, seconds);
}

static assay_status check_options(const assay_harness_options *given, assay_error *error) {
    if ((unsigned)given->mode > ASSAY_HARNESS_BENCH)
        return REFUSE(error, "there is no mode %d", (int)given->mode);
    if (given->seed < 0)
        return REFUSE(error, "the seed cannot be negative");
    if (given->callback && (!given->subject || strpbrk(given->subject, "/.")))
        return REFUSE(error, "the subject must be the op that the callback computes, not %s",
                      given->subject ? given->subject : "NULL");
    TRY(check_seconds("seconds", given->seconds, error));
    return check_seconds("timeout_seconds", given->timeout_seconds, error);
}

static assay_status translate_options(const assay_harness_options *given, session_options *ours,
                                      assay_error *error) {
    static const run_mode modes[] = {
        [ASSAY_HARNESS_CHECK] = RUN_CHECK,
        [ASSAY_HARNESS_QUICK_CHECK] = RUN_QUICK_CHECK,
        [ASSAY_HARNESS_BENCH] = RUN_BENCH,
    };
    TRY(check_options(given, error));
    *ours = (session_options){
        .purpose = given->problem ? PURPOSE_TASKS : PURPOSE_RESULTS,
        .mode = modes[given->mode],
        .problem = given->problem,
        .is_exclusive = given->exclusive,
        .subjects = {.words = {given->subject}, .count = given->subject != NULL},
        .python = given->python,
        .command = given->command ? given->command : "assay",
        .callback = given->callback,
        .callback_user = given->user,
        .seed = given->seed ? (uint64_t)given->seed : session_new_seed(),
        .seconds = given->seconds,
        .timeout_seconds = given->timeout_seconds,
        .all_variants = given->all,
        .hot = given->hot,
        .keeps_refusals = given->all,
    };
    if (given->device) {
        TRY(CHECK_STRUCT_SIZE(assay_device_options, given->device->size, error));
        ours->device = *given->device;
    }
    TRY(read_list("settings", given->settings, &ours->settings, error));
    TRY(read_list("inputs", given->inputs, &ours->inputs, error));
    return read_list("peers", given->peers, &ours->peers, error);
}

static void pass_on_notice(const session_event *event, void *user) {
    const assay_harness_options *given = user;
    if (event->kind == EVENT_NOTICE && given->notice)
        given->notice(event->message, given->user);
}

static assay_status run_session(session *self, assay_harness_results **results,
                                assay_error *error) {
    TRY(session_start(self, error));
    int lock = session_lock(self);
    assay_status status = session_run(self, error);
    if (lock >= 0)
        close(lock);
    if (session_any_ran(self)) {
        saved_run run;
        *results = results_of(&run, session_save(self, &run, error), error);
        if (!*results)
            return error->status;
    }
    TRY(status);
    return session_check_any_ran(self, error);
}

assay_status assay_harness_python_run(const assay_harness_options *options,
                                      python_answerer *answerer, assay_harness_results **results,
                                      assay_error *error) {
    if (!results)
        return REFUSE(error, "there is nowhere to put the results");
    *results = NULL;
    if (!options)
        return REFUSE(error, "the options are NULL");
    TRY(CHECK_STRUCT_SIZE(assay_harness_options, options->size, error));
    assay_harness_options given = *options;
    session self = {.observe = pass_on_notice, .observer = &given};
    TRY(translate_options(&given, &self.options, error));
    self.options.answerer = answerer;
    if (answerer)
        self.options.purpose = PURPOSE_TASKS;
    // The checker also uses the error for subjects' failures, which are not the caller's.
    assay_error cause = {0};
    assay_status status = run_session(&self, results, &cause);
    session_finish(&self);
    return status == ASSAY_OK ? ASSAY_OK : FAIL(error, status, "%s", cause.message);
}

assay_status assay_harness_run(const assay_harness_options *options,
                               assay_harness_results **results, assay_error *error) {
    return assay_harness_python_run(options, NULL, results, error);
}
