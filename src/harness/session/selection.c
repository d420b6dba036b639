// From a session's subjects and settings to its cases.
#include <stdio.h>
#include <string.h>

#include "base/spelling.h"
#include "harness/bench/suites.h"
#include "harness/session/session.h"

static assay_status add_cases(session *self, const op *op, assay_error *error) {
    const session_options *options = &self->options;
    // An op's own cases have every type and layout, which few callbacks could take.
    if (options->settings.count > 0 || options->inputs.count > 0 || options->callback)
        return case_list_sweep(&self->cases, op, options->settings.words, options->settings.count,
                               error);
    if (self->runner.mode == RUN_BENCH || self->runner.mode == RUN_ONCE)
        return case_list_add_lines(&self->cases, op, op->bench_cases, error);
    TRY(case_list_add_lines(&self->cases, op, op->quick_cases, error));
    return case_list_add_lines(&self->cases, op,
                               options->mode == RUN_QUICK_CHECK ? NULL : op->check_cases, error);
}

static assay_status add_job(session *self, const op *op, const variant *only, assay_error *error) {
    int first = self->cases.count;
    TRY(add_cases(self, op, error));
    self->jobs[self->job_count++] = (job){.only = only, .first = first, .end = self->cases.count};
    return ASSAY_OK;
}

static assay_status find_variant(const session *self, const op *op, const char *name,
                                 const variant **result, assay_error *error) {
    const variant *list = backend_variants(self->runner.device->backend, op);
    char known[512] = "";
    FOR_EACH (i, list) {
        *result = &list[i];
        if (spelled_alike(list[i].name, name))
            return ASSAY_OK;
        string_append_item(known, sizeof known, list[i].name);
    }
    return REFUSE(error, "unknown variant '%s'%s; this device has %s", name,
                  spelling_hint(name, known).string, known);
}

// OP or OP/VARIANT.
static assay_status add_word(session *self, const char *word, assay_error *error) {
    char name[128];
    const char *slash = strchr(word, '/');
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "/"), word);
    if (strchr(word, '.'))
        return REFUSE(error, "%s is not an op, nor a kernel file: those end in %s", word,
                      kernel_file_endings(KERNEL_LINES_ENDING).string);
    const op *op;
    TRY(op_find(name, &op, error));
    const variant *only = NULL;
    if (slash)
        TRY(find_variant(self, op, slash + 1, &only, error));
    return add_job(self, op, only, error);
}

// A file's missing axes are broadcast, which means nothing where the case has only one of them too.
static void drop_idle_broadcasts(test_case *test_case) {
    FOR_EACH (i, test_case->op->operands)
        FOR_EACH (axis, test_case->op->axes)
            if (test_case->operands[i].given && test_case->axes[axis] == 1)
                test_case->operands[i].broadcast &= ~AXIS_BIT(axis);
}

static assay_status complete_case(const session *self, test_case *test_case, assay_error *error) {
    for (int i = 0; i < self->options.inputs.count; i++)
        TRY(given_apply(&self->inputs[i], test_case, error));
    drop_idle_broadcasts(test_case);
    if (self->options.callback)
        callback_prepare_case(self->runner.device, test_case);
    const kernel_case *kernel = session_kernel(self, test_case);
    if (kernel && kernel_case_refusal(kernel))
        return ASSAY_OK;
    case_layout layout;
    assay_status status = checker_validate(self->runner.device, test_case, &layout, error);
    if (status != ASSAY_OK) {
        text settings = {0};
        case_describe(test_case, &settings);
        error_context(error, status, "%s %s", kernel ? kernel->file->path : test_case->op->name,
                      text_string(&settings));
        text_free(&settings);
    }
    return status;
}

static assay_status add_layers(session *self, assay_error *error) {
    const word_list *settings = &self->options.settings;
    TRY(layer_sweep(&self->layers, settings->words, settings->count, error));
    for (int i = 0; i < self->layers.count; i++)
        TRY(layer_add_cases(&self->layers.cases[i], &self->cases, error));
    return ASSAY_OK;
}

static assay_status add_suite(session *self, assay_error *error) {
    const session_options *options = &self->options;
    const suite *suite;
    TRY(suite_find(options->suite, &suite, error));
    const word_list *unwanted = options->subjects.count                    ? &options->subjects
                                : options->inputs.count || suite->is_layer ? &options->inputs
                                                                           : &options->settings;
    if (unwanted->count > 0)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "--suite %s does not take '%s'", suite->name,
                    unwanted->words[0]);
    self->runner.all_variants |= suite->times_all;
    self->finds_cliffs = suite->finds_cliffs;
    bool small = suite->small_lines && self->runner.device->info.is_emulated;
    if (small)
        session_notice(self, "%s is a software adapter, so the suite's sizes are shrunk",
                       self->runner.device->info.id);
    TRY(suite->is_layer ? add_layers(self, error)
                        : suite_add_cases(suite, small, &self->cases, error));
    self->jobs[self->job_count++] = (job){.end = self->cases.count};
    return ASSAY_OK;
}

static assay_status add_ops(session *self, assay_error *error) {
    const session_options *options = &self->options;
    if (options->subjects.count == 0 && options->settings.count + options->inputs.count > 0)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "name the op that '%s' is for; see assay list",
                    (options->settings.count ? options->settings : options->inputs).words[0]);
    for (int i = 0; i < options->subjects.count; i++)
        TRY(self->files[i] ? session_add_file(self, self->files[i], error)
                           : add_word(self, options->subjects.words[i], error));
    for (int kind = OP_FIRST; kind < OP_END && options->subjects.count == 0; kind++)
        TRY(add_job(self, op_of(kind), NULL, error));
    return ASSAY_OK;
}

assay_status session_select(session *self, assay_error *error) {
    const session_options *options = &self->options;
    TRY(options->suite ? add_suite(self, error) : add_ops(self, error));
    for (int i = 0; i < options->inputs.count; i++)
        TRY(given_open(&self->inputs[i], options->inputs.words[i], error));
    for (int i = 0; i < self->cases.count; i++)
        TRY(complete_case(self, &self->cases.cases[i], error));
    return ASSAY_OK;
}
