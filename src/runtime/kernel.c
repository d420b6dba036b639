// <assay/kernel.h>. A launch is recorded as an op of its own, whose operands are plain memory.
#include <assay/kernel.h>

#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "ops/problem.h"
#include "runtime/batch.h"
#include "runtime/language.h"

struct assay_kernel {
    assay_device *device;
    atomic_int references;
    const language *language;
    char name[128];
    expansion source;
    text options;
    custom_launch bare; // with no arguments
};

// ---- Compiling ----

static assay_status take_source(assay_kernel *self, const assay_kernel_source *given,
                                assay_error *error) {
    snprintf(self->name, sizeof self->name, "%s", given->name ? given->name : "source");
    for (const char *const *next = given->options; next && *next; next++)
        text_add(&self->options, "%s\n", *next);
    expansion *source = &self->source;
    text_add(&source->text, "%s\n", given->code);
    for (const char *next = text_string(&source->text); *next; next++)
        source->line_count += *next == '\n';
    source->origins = calloc((size_t)source->line_count + 1, sizeof *source->origins);
    if (!source->origins || source->text.failed || self->options.failed)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < source->line_count; i++)
        source->origins[i] = (source_line){self->name, i + 1};

    self->bare = (custom_launch){.source = source, .options = text_string(&self->options)};
    string_append(self->bare.entry, sizeof self->bare.entry, "%s",
                  given->entry ? given->entry : "");
    return ASSAY_OK;
}

static assay_status compile(assay_kernel *self, const assay_kernel_source *source,
                            assay_error *error) {
    TRY(CHECK_STRUCT_SIZE(assay_kernel_source, source->size, error));
    const assay_kernel_source given = *source;
    if (!given.code)
        return REFUSE(error, "the source's code is NULL");
    self->language = self->device->backend->language;
    if (!self->language)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s compiles no kernels",
                    self->device->info.id);
    TRY(take_source(self, &given, error));
    TRY(self->language->adapt(&self->source.text, NULL, error));
    return self->language->compile(self->device, &self->source.text, &self->bare, error);
}

assay_kernel *assay_kernel_new(assay_device *device, const assay_kernel_source *source,
                               assay_error *error) {
    if (!device || !source) {
        error_set(error, ASSAY_ERROR_ARGUMENT, "the %s is NULL", device ? "source" : "device");
        return NULL;
    }
    assay_kernel *self = calloc(1, sizeof *self);
    if (!self) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    self->device = device_retain(device);
    atomic_init(&self->references, 1);
    if (compile(self, source, error) == ASSAY_OK)
        return self;
    assay_kernel_free(self);
    return NULL;
}

void assay_kernel_free(assay_kernel *kernel) {
    if (!kernel || atomic_fetch_sub(&kernel->references, 1) > 1)
        return;
    assay_device_close(kernel->device);
    expansion_free(&kernel->source);
    text_free(&kernel->options);
    free(kernel);
}

// ---- Launching ----

typedef struct recorded_launch {
    batch_belonging belonging; // first, so that `release` can find the rest
    assay_kernel *kernel;
    op op;
    op_call call;
    variant variant;
    plan plan;
    custom_launch launch;
} recorded_launch;

static void release(batch_belonging *belonging) {
    assay_kernel_free(((recorded_launch *)belonging)->kernel);
    free(belonging);
}

enum { MOST_BUFFERS = OP_MAX_AXES < OP_MAX_OPERANDS ? OP_MAX_AXES : OP_MAX_OPERANDS };

static assay_status add_range(recorded_launch *self, const assay_argument *given,
                              custom_argument *next, assay_error *error) {
    while (self->op.operands[next->operand].name)
        next->operand++;
    if (next->operand == MOST_BUFFERS)
        return REFUSE(error, "a launch may have at most %d buffers", MOST_BUFFERS);
    size_t capacity = given->buffer->bytes,
           bytes = given->bytes ? given->bytes : capacity - given->offset;
    if (!range_fits(given->offset, bytes, capacity) || bytes == 0 || (bytes | given->offset) % 2)
        return REFUSE(error, "%s must be an even range within its buffer of %zu bytes", next->name,
                      capacity);
    next->bytes = (int64_t)bytes;
    self->op.axes[next->operand].name = next->name;
    self->op.operands[next->operand] = (op_operand){
        next->name, 0, 1, {next->operand}, only_f16, given->read_only ? 0 : OPERAND_OUTPUT};
    assay_tensor *tensor = &self->call.tensors[next->operand];
    *tensor = ASSAY_TENSOR(given->buffer, ASSAY_F16, next->bytes / 2);
    tensor->offset = given->offset;
    return ASSAY_OK;
}

static assay_status add_argument(recorded_launch *self, const assay_argument *given, int index,
                                 assay_error *error) {
    custom_launch *launch = &self->launch;
    custom_argument *next = &launch->arguments[launch->argument_count];
    snprintf(next->name, sizeof next->name, "argument %d", index);
    const language *language = self->kernel->language;
    bool has_parameters = language->features & LANGUAGE_PARAMETERS;
    launch->argument_count += given->buffer || has_parameters;
    if (given->buffer)
        return add_range(self, given, next, error);
    int64_t offset = round_up(launch->value_bytes, 16);
    if (!has_parameters && offset > 0)
        return REFUSE(error, "%s takes one value: the whole of its uniform", language->name);
    if (given->bytes == 0 || !range_fits((uint64_t)offset, given->bytes, CUSTOM_MAX_VALUE_BYTES))
        return REFUSE(error, "%s needs its bytes, and the values may take %d in all", next->name,
                      CUSTOM_MAX_VALUE_BYTES);
    memcpy(launch->values + offset, given->value, given->bytes);
    launch->value_bytes = (int)offset + (int)given->bytes;
    if (has_parameters) {
        next->home = CUSTOM_VALUES;
        next->offset = offset;
        next->bytes = (int64_t)given->bytes;
    }
    return ASSAY_OK;
}

static assay_status read_launch(recorded_launch *self, const assay_device *device,
                                const assay_launch *launch, assay_error *error) {
    if (!launch)
        return REFUSE(error, "the launch is NULL");
    TRY(CHECK_STRUCT_SIZE(assay_launch, launch->size, error));
    const assay_launch given = *launch;
    if (!given.kernel || given.kernel->device != device)
        return REFUSE(error, "the kernel %s",
                      given.kernel ? "belongs to another device" : "is NULL");
    self->kernel = given.kernel;
    atomic_fetch_add(&self->kernel->references, 1);
    self->launch = self->kernel->bare;
    self->launch.pads_values = true;
    self->launch.shared_bytes = given.shared_bytes;
    for (int axis = 0; axis < 3; axis++) {
        self->launch.grid[axis] = given.grid[axis] ? given.grid[axis] : 1;
        self->launch.block[axis] = given.block[axis] ? given.block[axis] : 1;
    }
    for (int i = 0;
         i < ASSAY_MAX_ARGUMENTS && (given.arguments[i].buffer || given.arguments[i].value); i++)
        TRY(add_argument(self, &given.arguments[i], i, error));
    if (self->kernel->language->bind)
        TRY(self->kernel->language->bind(&self->kernel->source.text, &self->launch, error));
    self->plan = (plan){.dispatch_count = 1, .dispatches = {custom_dispatch(&self->launch)}};
    self->op.name = "kernel";
    self->call.op = &self->op;
    self->variant = (variant){
        .name = self->kernel->name, .form = VARIANT_LAUNCHES, .launches.plan = &self->plan};
    return ASSAY_OK;
}

assay_status assay_batch_launch(assay_batch *batch, const assay_launch *launch) {
    assay_error error = {0};
    recorded_launch *self = batch ? calloc(1, sizeof *self) : NULL;
    if (!self)
        return batch_refuse(batch, FAIL_NO_MEMORY(&error), &error);
    self->belonging.release = release;
    batch_keep(batch, &self->belonging);
    TRY(batch_refuse(batch, read_launch(self, batch_device(batch), launch, &error), &error));
    return batch_add_call(batch, &self->call, &self->variant);
}
