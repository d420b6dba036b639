// The lines that say how to launch a kernel, and the plan that comes of them.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/sizes.h"
#include "harness/check/scratch.h"
#include "harness/kernel_file/lines.h"

static custom_launch *current(kernel_case *self) {
    return &self->launches[self->launch_count - 1];
}

static bool has_feature(const kernel_case *self, language_feature feature) {
    return self->file->language->features & feature;
}

// ---- Arguments ----

static assay_status add_argument(custom_launch *launch, const char *name, custom_argument next,
                                 assay_error *error) {
    if (launch->argument_count == CUSTOM_MAX_ARGUMENTS - 1) // `bind` may add one for the values
        return REFUSE(error, "a kernel may have at most %d arguments", launch->argument_count);
    snprintf(next.name, sizeof next.name, "%s", name);
    launch->arguments[launch->argument_count++] = next;
    return ASSAY_OK;
}

// A wq8 tensor may be two arguments: its values, then its scales.
static assay_status add_tensor(const kernel_case *self, custom_launch *launch,
                               const kernel_tensor *tensor, assay_error *error) {
    bool is_scratch = tensor->role == ROLE_SCRATCH;
    custom_argument whole = {.home = is_scratch ? CUSTOM_SCRATCH : CUSTOM_OPERAND,
                             .operand = is_scratch ? 0 : tensor->operand,
                             .offset = tensor->scratch_offset,
                             .bytes = format_bytes(tensor->type, tensor->count),
                             .guard_bytes = is_scratch ? GUARD_BYTES : 0};
    if (!self->file->language->binds_scales_apart || !format_of(tensor->type)->scale_bytes)
        return add_argument(launch, tensor->name, whole, error);
    custom_argument scales = whole;
    whole.bytes = format_scales_offset(tensor->type, tensor->count);
    whole.guard_bytes = 0;
    scales.offset += whole.bytes;
    scales.bytes -= whole.bytes;
    TRY(add_argument(launch, tensor->name, whole, error));
    return add_argument(launch, "its scales", scales, error);
}

typedef struct scalar_type {
    const char *name;
    int bytes;
    int64_t low, high; // both 0 for a float
} scalar_type;

static const scalar_type scalar_types[] = {
    {"f32", 4},
    {"i32", 4, INT32_MIN, INT32_MAX},
    {"u32", 4, 0, UINT32_MAX},
    {"i64", 8, INT64_MIN, INT64_MAX},
    {"u64", 8, 0, INT64_MAX},
    {"bool", 1, 0, 1},
};

// A scalar's name, or a vector's such as vec3i. NULL for any other.
static const scalar_type *find_type(const char *name, int *lanes) {
    bool is_vector = strlen(name) == 5 && strncmp(name, "vec", 3) == 0 && strchr("234", name[3]);
    *lanes = is_vector ? name[3] - '0' : 1;
    for (const scalar_type *next = scalar_types; next < scalar_types + COUNT_OF(scalar_types);
         next++)
        if (is_vector ? next->bytes == 4 && *next->name == name[4] : strcmp(next->name, name) == 0)
            return next;
    return NULL;
}

static assay_status read_scalar(expression_reader *reader, const scalar_type *type, uint8_t *target,
                                assay_error *error) {
    double real = 0;
    int64_t whole = 0;
    TRY(type->high ? read_whole(reader, type->name, type->low, type->high, &whole, error)
                   : read_real(reader, &real, error));
    if (isinf((float)real))
        return REFUSE(error, "%g is too large for f32", real);
    // Every device is little-endian, so a narrow integer is the start of a wide one.
    memcpy(target, type->high ? (void *)&whole : &(float){(float)real}, (size_t)type->bytes);
    return ASSAY_OK;
}

// Lays the value out after the others, aligned to its size or, with three lanes, to that of four.
static assay_status read_value(const kernel_case *self, custom_launch *launch, const char *name,
                               expression_reader *reader, assay_error *error) {
    int lanes;
    const scalar_type *type = find_type(name, &lanes);
    if (!type)
        return REFUSE(error, "'%s' is not f32, i32, u32, i64, u64, bool or a vector such as vec3i",
                      name);
    if (type->bytes != 4)
        TRY(language_require(self->file->language, LANGUAGE_PARAMETERS, name, error));
    custom_argument next = {
        .home = CUSTOM_VALUES,
        .bytes = lanes * type->bytes,
        .offset = round_up(launch->value_bytes, next_power_of_two(lanes) * type->bytes)};
    if (next.offset + next.bytes > CUSTOM_MAX_VALUE_BYTES)
        return REFUSE(error, "the values may take at most %d bytes", CUSTOM_MAX_VALUE_BYTES);
    for (int lane = 0; lane < lanes; lane++) {
        TRY(expression_expect(reader, lane ? "," : "(", error));
        TRY(read_scalar(reader, type, launch->values + next.offset + lane * type->bytes, error));
    }
    launch->value_bytes = (int)(next.offset + next.bytes);
    TRY(expression_expect(reader, ")", error));
    return add_argument(launch, name, next, error);
}

assay_status read_params(kernel_case *self, expression_reader *reader, assay_error *error) {
    do {
        char name[VALUE_WORD_BYTES];
        if (!expression_take_name(reader, name))
            return expression_expected(reader, "a value such as u32(n)", error);
        TRY(read_value(self, &self->params, name, reader, error));
    } while (expression_take(reader, ","));
    return ASSAY_OK;
}

assay_status read_args(kernel_case *self, expression_reader *reader, assay_error *error) {
    TRY(language_require(self->file->language, LANGUAGE_PARAMETERS, "args", error));
    do {
        char name[VALUE_WORD_BYTES];
        if (!expression_take_name(reader, name))
            return expression_expected(reader, "a tensor, or a value such as i32(n)", error);
        const kernel_tensor *tensor = find_tensor(self, name);
        if (!tensor && !expression_take(&(expression_reader){reader->next}, "("))
            return REFUSE(error, "there is no tensor called %s; a value is written as i32(%s)",
                          name, name);
        TRY(tensor ? add_tensor(self, current(self), tensor, error)
                   : read_value(self, current(self), name, reader, error));
    } while (expression_take(reader, ","));
    return ASSAY_OK;
}

// ---- Entries and their shapes ----

assay_status read_entry(kernel_case *self, expression_reader *reader, assay_error *error) {
    if (*current(self)->entry && self->launch_count == KERNEL_MAX_ENTRIES)
        return REFUSE(error, "a file may have at most %d entries", KERNEL_MAX_ENTRIES);
    self->launch_count += *current(self)->entry != 0;
    if (at_end(reader) || strlen(reader->next) >= sizeof current(self)->entry)
        return expression_expected(reader, "a kernel's name, of at most 255 bytes", error);
    string_append(current(self)->entry, sizeof current(self)->entry, "%s", reader->next);
    reader->next += strlen(reader->next);
    return ASSAY_OK;
}

static assay_status read_sizes(expression_reader *reader, const char *what, int64_t most_across,
                               int64_t most, uint32_t sizes[3], assay_error *error) {
    if (sizes[0])
        return REFUSE(error, "this entry has %s already", what);
    for (int axis = 0; axis < 3; axis++) {
        int64_t size = 1;
        if (axis == 0 || expression_take(reader, ","))
            TRY(read_whole(reader, what, 1, axis ? most : most_across, &size, error));
        sizes[axis] = (uint32_t)size;
    }
    return ASSAY_OK;
}

assay_status read_grid(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_sizes(reader, "a grid", self->file->language->most_groups_across, UINT16_MAX,
                      current(self)->grid, error);
}

assay_status read_block(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_sizes(reader, "a block", 1024, 1024, current(self)->block, error);
}

assay_status read_block_names(kernel_case *self, expression_reader *reader, assay_error *error) {
    static const char *const names[] = {"workgroup_size_x", "workgroup_size_y", "workgroup_size_z"};
    uint32_t sizes[3] = {0};
    TRY(read_sizes(reader, "a block", 1024, 1024, sizes, error));
    for (int axis = 0; axis < 3; axis++)
        if (!scope_find(&self->scope, names[axis])) // the first block gives them
            TRY(define_name(self, names[axis], value_integer(sizes[axis]), error));
    return ASSAY_OK;
}

assay_status read_shared(kernel_case *self, expression_reader *reader, assay_error *error) {
    int64_t bytes;
    TRY(language_require(self->file->language, LANGUAGE_DYNAMIC_SHARED, "shared", error));
    TRY(read_whole(reader, "shared", 0, INT32_MAX, &bytes, error));
    current(self)->shared_bytes = (int)bytes;
    return ASSAY_OK;
}

assay_status read_options(kernel_case *self, expression_reader *reader, assay_error *error) {
    TRY(language_require(self->file->language, LANGUAGE_OPTIONS, "options", error));
    while (!at_end(reader)) {
        const char *word;
        size_t length = take_word(reader, &word);
        if (strncmp(word, "-I", 2) != 0) {
            text_add(&self->options, "%.*s\n", (int)length, word);
            continue;
        }
        char folder[PATH_MAX];
        reader->next = word + 2;
        length = take_word(reader, &word);
        kernel_file_resolve(self->file, word, length, folder);
        text_add(&self->options, "-I%s\n", folder);
    }
    return ASSAY_OK;
}

// ---- The plan ----

// Without `args`, a kernel gets every tensor and then the params.
static assay_status add_usual_arguments(kernel_case *self, custom_launch *launch,
                                        assay_error *error) {
    const custom_launch *params = &self->params;
    for (int i = 0; i < self->tensor_count; i++)
        TRY(add_tensor(self, launch, &self->tensors[i], error));
    launch->value_bytes = params->value_bytes;
    memcpy(launch->values, params->values, sizeof launch->values);
    for (int i = 0; i < params->argument_count && has_feature(self, LANGUAGE_PARAMETERS); i++)
        TRY(add_argument(launch, params->arguments[i].name, params->arguments[i], error));
    return ASSAY_OK;
}

static assay_status find_entry(const kernel_case *self, custom_launch *launch, assay_error *error) {
    if (!launch->grid[0] || (has_feature(self, LANGUAGE_LAUNCH_BLOCK) && !launch->block[0]))
        return REFUSE(error, "%s has no `//@ %s` line",
                      *launch->entry ? launch->entry : "the kernel",
                      launch->grid[0] ? "block" : "grid");
    return self->file->language->find_entry(launch, error);
}

static assay_status bind_launch(kernel_case *self, custom_launch *launch, assay_error *error) {
    const language *language = self->file->language;
    if (launch->argument_count == 0)
        TRY(add_usual_arguments(self, launch, error));
    if (language->bind)
        TRY(language->bind(&self->source.text, launch, error));
    const char *refusal =
        language->refuse ? language->refuse(launch, &self->host->device->capabilities) : NULL;
    if (refusal)
        self->variant.launches.refusal = refusal;
    return ASSAY_OK;
}

static void move_scratch_apart(const kernel_case *self, custom_argument *argument) {
    int before = 0; // tensors that begin at or before it
    while (before < self->test_case.scratch_count &&
           self->scratch[before].offset <= argument->offset)
        before++;
    argument->offset = scratch_watched_offset(argument->offset, 2 * before - 1);
    argument->guard_bytes = argument->guard_bytes ? FAR_GUARD_BYTES : 0;
}

void plan_dispatches(kernel_case *self) {
    watched_kernel *watched = &self->watched;
    for (int i = 0; i < self->launch_count; i++) {
        custom_launch *twin = &watched->launches[i];
        *twin = self->launches[i];
        twin->source = &watched->source;
        twin->unwatched = &self->launches[i];
        for (int j = 0; j < twin->argument_count; j++)
            if (twin->arguments[j].home == CUSTOM_SCRATCH)
                move_scratch_apart(self, &twin->arguments[j]);
        self->dispatches[i] = custom_dispatch(&self->launches[i]);
        watched->dispatches[i] = custom_dispatch(twin);
    }
    self->plan.dispatch_count = watched->plan.dispatch_count = self->launch_count;
    self->plan.borrowed = self->dispatches;
    watched->plan.borrowed = watched->dispatches;
    watched->plan.scratch_bytes =
        scratch_watched_offset(self->plan.scratch_bytes, 2 * self->test_case.scratch_count);
    self->variant.launches.watched = &watched->plan;
}

assay_status plan_launches(kernel_case *self, assay_error *error) {
    const char *path = self->file->source_path, *slash = strrchr(path, '/');
    text_add(&self->options, "-I%.*s.\n", slash ? (int)(slash - path) + 1 : 0, path);
    if (self->options.failed)
        return FAIL_NO_MEMORY(error);
    const kernel_file *file = self->file;
    const language *language = file->language;
    for (int i = 0; i < self->launch_count; i++) {
        custom_launch *next = &self->launches[i];
        next->source = &self->source;
        next->options = text_string(&self->options);
        TRY(kernel_file_blame(file, kernel_file_find_nth(file, "entry", i),
                              find_entry(self, next, error), error));
        TRY(kernel_file_blame(file, kernel_file_arguments(file), bind_launch(self, next, error),
                              error));
    }
    for (int i = 0; i < self->launch_count && language->prepare_entry; i++)
        TRY(language->prepare_entry(&self->source.text, self->launches[i].entry, error));
    self->watched.source = self->source;
    self->watched.source.text = (text){0};
    text_add(&self->watched.source.text, "%s", text_string(&self->source.text));
    if (self->watched.source.text.failed)
        return FAIL_NO_MEMORY(error);
    if (language->hide_guards) { // every launch has the same bindings
        TRY(language->hide_guards(&self->source.text, self->launches, false, error));
        TRY(language->hide_guards(&self->watched.source.text, self->launches, true, error));
    }
    plan_dispatches(self);
    return ASSAY_OK;
}
