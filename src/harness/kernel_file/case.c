#include "harness/kernel_file/case.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/machine.h"
#include "harness/kernel_file/lines.h"
#include "runtime/batch.h"

assay_status kernel_host_new(kernel_host *self, assay_device *device, const char *python,
                             assay_error *error) {
    assay_batch *batch = assay_batch_new(device);
    batch_add_probe(batch, PROBE_EMPTY, (probe_range){0}, (probe_range){0});
    assay_dispatch_info info = {.size = sizeof info};
    assay_status status = assay_batch_describe_dispatch(batch, 0, &info, error);
    assay_batch_free(batch);
    int compute_units =
        device->capabilities.is_emulated ? machine_threads() : device->info.compute_units;
    *self = (kernel_host){device, info.subgroup_width, compute_units, python ? python : "python3"};
    return status;
}

static assay_status define_names(kernel_case *self, assay_error *error) {
    const kernel_host *host = self->host;
    self->scope.variables = self->variables;
    TRY(define_name(self, "subgroup_size", value_integer(host->subgroup_size), error));
    if (host->compute_units)
        TRY(define_name(self, "compute_units", value_integer(host->compute_units), error));
    for (int i = 0; i < self->point.count; i++)
        TRY(define_name(self, self->point.variables[i].name, self->point.variables[i].value,
                        error));
    return ASSAY_OK;
}

// A case is shown by the file's own names, with which it can be asked for again.
static assay_status apply_point(kernel_case *self, assay_error *error) {
    test_case *target = &self->test_case;
    target->labels = self->labels;
    target->math_set = true;
    target->has_far_guards = true;
    for (const variable *next = self->point.variables;
         next < self->point.variables + self->point.count; next++) {
        words value = value_in_words(next->value);
        if (is_checker_setting(next->name)) {
            TRY(case_set(target, next->name, value.string, error));
            continue;
        }
        setting *label = &self->labels[target->label_count++];
        string_append(label->name, sizeof label->name, "%s", next->name);
        string_append(label->value, sizeof label->value, "%s", value.string);
        label->is_number = next->value.kind != VALUE_WORD;
    }
    return ASSAY_OK;
}

static assay_status expand_source(kernel_case *self, assay_error *error) {
    const kernel_file *file = self->file;
    template_source source = {
        .path = file->source_path,
        .text = file->source,
        .has_double_braces = file->language->has_double_braces,
    };
    TRY(template_expand(&source, &self->scope, &self->source, error));
    return file->language->adapt(&self->source.text, &self->scope, error);
}

static void list_scratch(kernel_case *self) {
    self->test_case.scratch = self->scratch;
    for (const kernel_tensor *next = self->tensors; next < self->tensors + self->tensor_count;
         next++)
        if (next->role == ROLE_SCRATCH)
            self->scratch[self->test_case.scratch_count++] = (scratch_tensor){
                next->name, next->scratch_offset, format_bytes(next->type, next->count)};
}

// A case that is skipped never reads its reference, but still shows what that is.
static const char *reference_name(const kernel_file *file) {
    expression_reader reader = {kernel_file_find(file, "reference")->rest};
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        if (expression_take(&reader, op_of(kind)->name))
            return op_of(kind)->name;
    return expression_take(&reader, "npy") ? "npy" : "python";
}

// Any guess would pass, and then give a misleading time.
static assay_status explain_unknown_units(assay_status status, assay_error *error) {
    if (status != ASSAY_OK && error && strstr(error->message, "unknown name 'compute_units'"))
        string_append(error->message, sizeof error->message,
                      "; the device does not tell it, so add compute_units=N to the command");
    return status;
}

assay_status kernel_case_new(const kernel_file *file, const kernel_point *point,
                             const kernel_host *host, kernel_case **result, assay_error *error) {
    kernel_case *self = *result = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    const backend *backend = host->device->backend;
    if (kernel_file_is_python(file))
        TRY(function_check(file, host->device, error));
    else if (backend->language != file->language)
        return REFUSE(error, "%s needs a %s device, not %s", file->path, file->backend->name,
                      host->device->info.id);
    self->file = file;
    self->host = host;
    self->point = *point;
    self->op.name = reference_name(file);
    self->test_case = case_default(&self->op);
    self->variant = (variant){
        .name = file->path,
        .summary = "a kernel file",
        .form = VARIANT_LAUNCHES,
        .launches.plan = &self->plan,
    };
    self->launch_count = 1;

    TRY(define_names(self, error));
    TRY(explain_unknown_units(read_lines(self, error), error));
    TRY(apply_point(self, error));
    if (self->variant.launches.refusal)
        return ASSAY_OK;
    if (kernel_file_is_python(file))
        return function_plan(self, error);
    TRY(explain_unknown_units(expand_source(self, error), error));
    declare_arithmetic(self);
    list_scratch(self);
    return plan_launches(self, error);
}

void kernel_case_free(kernel_case *self) {
    if (!self)
        return;
    for (int i = 0; i < self->tensor_count; i++)
        given_close(&self->tensors[i].given);
    for (int i = 0; i < OP_MAX_OPERANDS; i++)
        free(self->outside.results[i]);
    expansion_free(&self->source);
    text_free(&self->watched.source.text);
    text_free(&self->options);
    text_free(&self->refusal);
    free(self);
}
