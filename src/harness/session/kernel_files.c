// From the kernel files among a session's subjects to cases.
#include <stdlib.h>

#include "harness/kernel_file/tuning.h"
#include "harness/session/session.h"

assay_status session_open_files(session *self, const char **backend, assay_error *error) {
    const session_options *options = &self->options;
    for (int i = 0; i < options->subjects.count; i++) {
        if (!is_kernel_file(options->subjects.words[i]))
            continue;
        if (options->inputs.count > 0)
            return FAIL(error, ASSAY_ERROR_ARGUMENT,
                        "a kernel file takes no --input; end the tensor's line with file(PATH)");
        self->files[i] = malloc(sizeof *self->files[i]);
        if (!self->files[i])
            return FAIL_NO_MEMORY(error);
        TRY(kernel_file_open(self->files[i], options->subjects.words[i], error));
        if (!*backend)
            *backend = kernel_file_is_python(self->files[i])
                           ? function_default_device(self->files[i])
                           : self->files[i]->backend->name;
    }
    return ASSAY_OK;
}

bool session_needs_python(const session *self) {
    for (int i = 0; i < self->options.subjects.count; i++)
        if (self->files[i] && kernel_file_is_python(self->files[i]))
            return true;
    return self->options.purpose == PURPOSE_TASKS;
}

void session_close_files(session *self) {
    for (int i = 0; i < self->kernel_count; i++)
        kernel_case_free(self->kernels[i]);
    free((void *)self->kernels);
    for (int i = 0; i < MOST_WORDS; i++) {
        if (self->files[i])
            kernel_file_close(self->files[i]);
        free(self->files[i]);
    }
}

// Our best may need its weights packed, and then cannot share the operands of the user's kernel.
static assay_status add_packed_rival(session *self, test_case rival, assay_error *error) {
    rival.labels = NULL;
    rival.label_count = 0;
    rival.has_far_guards = false;
    FOR_EACH (i, rival.op->operands) {
        case_operand *operand = &rival.operands[i];
        *operand = (case_operand){operand->present, operand->type, .broadcast = operand->broadcast};
        FOR_EACH (axis, rival.op->axes)
            operand->broadcast &= rival.axes[axis] == 1 ? ~AXIS_BIT(axis) : ~0U;
    }
    case_layout layout;
    if (case_lay_out(&rival, self->runner.device->capabilities.packing, &layout, NULL) != ASSAY_OK)
        return ASSAY_OK;
    bool is_packed = false, is_known = false;
    FOR_EACH (i, rival.op->operands)
        is_packed |= layout.problem.views[i].packing != PACKING_NONE;
    for (int i = 0; i < self->cases.count && is_packed; i++)
        is_known |= !self->cases.cases[i].labels && cases_are_equal(&self->cases.cases[i], &rival);
    return is_packed && !is_known ? case_list_add(&self->cases, &rival, error) : ASSAY_OK;
}

static assay_status add_points(session *self, const kernel_file *file, const point_list *list,
                               assay_error *error) {
    size_t count = (size_t)self->kernel_count + (size_t)list->count;
    kernel_case **kernels =
        (kernel_case **)realloc((void *)self->kernels, count * sizeof(kernel_case *));
    if (!kernels)
        return FAIL_NO_MEMORY(error);
    self->kernels = kernels;
    for (int i = 0; i < list->count; i++) {
        const word_list *settings = &self->options.settings;
        if (self->options.purpose != PURPOSE_TUNING)
            TRY(kernel_point_follow_record(file, &self->runner.device->records, settings->words,
                                           settings->count, &list->points[i], error));
        kernel_case **next = &kernels[self->kernel_count++];
        TRY(kernel_case_new(file, &list->points[i], &self->host, next, error));
        TRY(case_list_add(&self->cases, &(*next)->test_case, error));
        if (self->runner.mode == RUN_BENCH && self->options.purpose == PURPOSE_RESULTS &&
            !kernel_case_refusal(*next))
            TRY(add_packed_rival(self, (*next)->test_case, error));
    }
    return ASSAY_OK;
}

assay_status session_add_file(session *self, const kernel_file *file, assay_error *error) {
    const session_options *options = &self->options;
    if (!self->host.device)
        TRY(kernel_host_new(&self->host, self->runner.device, options->python, error));
    int first = self->cases.count;
    point_list list = {0};
    assay_status status = kernel_file_points(file, options->settings.words, options->settings.count,
                                             options->purpose == PURPOSE_TUNING, &list, error);
    if (status == ASSAY_OK)
        status = add_points(self, file, &list, error);
    free(list.points);
    self->jobs[self->job_count++] = (job){.first = first, .end = self->cases.count};
    return status;
}

const kernel_case *session_kernel(const session *self, const test_case *test_case) {
    for (int i = 0; i < self->kernel_count && test_case->labels; i++)
        if (self->kernels[i]->labels == test_case->labels)
            return self->kernels[i];
    return NULL;
}
