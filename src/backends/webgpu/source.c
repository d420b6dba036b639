#include "backends/webgpu/source.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "formats/half.h"

extern const embedded_file webgpu_sources[];

void kernel_call_new(kernel_call *self, const capabilities *device, const step *step,
                     const dispatch *dispatch) {
    self->device = device;
    self->problem = &step->problem;
    self->dispatch = dispatch;
    self->first_group = 0;
    self->end_group = dispatch->groups;
    bindings_assign(&step->problem, &step->plan, dispatch, device, &self->bindings);
}

// ---- The arguments ----

// As `struct Tensor` in common/prelude.wgsl.
enum { TENSOR_START = ASSAY_MAX_RANK, TENSOR_SCALES, TENSOR_WORDS = 8 };

_Static_assert(4 * (MOST_TENSORS * TENSOR_WORDS + 2 + OP_MAX_AXES + OP_MAX_PARAMETERS +
                    DISPATCH_MAX_ARGUMENTS) <=
                   ARGUMENTS_BYTES / 2,
               "the arguments of any dispatch must fit twice, for common/prelude.wgsl");

typedef struct number {
    const char *name, *type;
    uint32_t bits;
} number;

enum { MOST_NUMBERS = 2 + OP_MAX_AXES + OP_MAX_PARAMETERS + DISPATCH_MAX_ARGUMENTS };

// The numbers that follow the tensors. Returns how many.
static int list_numbers(const kernel_call *self, number numbers[MOST_NUMBERS]) {
    const op *op = self->problem->op;
    int count = 0;
    numbers[count++] = (number){"first_group", "u32", (uint32_t)self->first_group};
    numbers[count++] = (number){"end_group", "u32", (uint32_t)self->end_group};
    FOR_EACH (i, op->axes)
        numbers[count++] = (number){op->axes[i].name, "u32", (uint32_t)self->problem->axes[i]};
    FOR_EACH (i, op->parameters) {
        double given = self->problem->parameters[i];
        numbers[count++] = op->parameters[i].type == PARAMETER_FLOAT
                               ? (number){op->parameters[i].name, "f32", float_bits((float)given)}
                               : (number){op->parameters[i].name, "u32",
                                          (uint32_t)clamp_i64((int64_t)given, 0, UINT32_MAX)};
    }
    for (int i = 0; i < self->dispatch->argument_count; i++) {
        const argument *given = &self->dispatch->arguments[i];
        if (given->kind == ARGUMENT_I32)
            numbers[count++] = (number){given->name, "u32", (uint32_t)given->integer};
    }
    return count;
}

void kernel_arguments(const kernel_call *self, uint32_t out[ARGUMENTS_BYTES / 4]) {
    memset(out, 0, ARGUMENTS_BYTES);
    for (int i = 0; i < self->bindings.tensor_count; i++, out += TENSOR_WORDS) {
        const bound_tensor *tensor = &self->bindings.tensors[i];
        const view *place = &tensor->view;
        for (int axis = 0; axis < place->rank; axis++)
            out[ASSAY_MAX_RANK - place->rank + axis] = (uint32_t)place->strides[axis];
        out[TENSOR_START] =
            (uint32_t)(place->offset - self->bindings.bindings[tensor->binding].begin);
        out[TENSOR_SCALES] = (uint32_t)place->scales_offset;
    }
    number numbers[MOST_NUMBERS];
    for (int i = 0, count = list_numbers(self, numbers); i < count; i++)
        out[i] = numbers[i].bits;
}

static void declare_arguments(const kernel_call *self, text *out) {
    text_add(out, "struct Arguments {\n");
    for (int i = 0; i < self->bindings.tensor_count; i++)
        text_add(out, "    %s_tensor: Tensor,\n", self->bindings.tensors[i].name);
    number numbers[MOST_NUMBERS];
    for (int i = 0, count = list_numbers(self, numbers); i < count; i++)
        text_add(out, "    %s: %s,\n", numbers[i].name, numbers[i].type);
    text_add(out, "}\n");
}

// ---- The names that templates see ----

typedef struct names {
    int count;
    variable variables[DISPATCH_MAX_DEFINES + 3 * MOST_TENSORS + 4];
} names;

static void add(names *self, const char *name, value given) {
    variable *next = &self->variables[self->count++];
    snprintf(next->name, sizeof next->name, "%s", name);
    next->value = given;
}

// Adds a name such as HAS_BIAS or X_TYPE.
static void add_for_tensor(names *self, const char *before, const bound_tensor *tensor,
                           const char *after, value given) {
    char name[VALUE_WORD_BYTES];
    snprintf(name, sizeof name, "%s%s%s", before, tensor->name, after);
    for (char *letter = name; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z')
            *letter -= 'a' - 'A';
    add(self, name, given);
}

// Whether a run of 4 values is never cut short, and can be read as one.
static bool is_aligned(const bound_tensor *tensor) {
    const view *place = &tensor->view;
    if (format_is_quantized(place->type))
        return place->block_axis == place->rank - 1;
    return tensor->grain >= 4 * format_of(place->type)->block_bytes;
}

static void name_kernel(const kernel_call *self, names *out) {
    add(out, "ENTRY", value_word(self->dispatch->entry));
    add(out, "SUBGROUPS", value_bool(self->device->subgroups));
    add(out, "EMULATED", value_bool(self->device->is_emulated));
    add(out, "F16", value_bool(self->device->f16));
    for (int i = 0; i < self->bindings.tensor_count; i++) {
        const bound_tensor *tensor = &self->bindings.tensors[i];
        add_for_tensor(out, "has_", tensor, "", value_bool(true));
        add_for_tensor(out, "", tensor, "_type", value_word(format_of(tensor->view.type)->name));
        add_for_tensor(out, "", tensor, "_aligned", value_bool(is_aligned(tensor)));
    }
    for (int i = 0; i < self->dispatch->define_count; i++) {
        const define *given = &self->dispatch->defines[i];
        char *end;
        int64_t integer = strtoll(given->value, &end, 10);
        add(out, given->name, *end ? value_word(given->value) : value_integer(integer));
    }
}

static void name_binding(const kernel_call *self, int index, names *out) {
    const binding *range = &self->bindings.bindings[index];
    add(out, "binding", value_integer(index));
    add(out, "grain", value_integer(range->grain));
    add(out, "writable", value_bool(range->writable));
    add(out, "only_f16", value_bool(range->grain == 2 && range->holds_only_f16));
    add(out, "first_window", value_integer(range->first_window));
    add(out, "windows", value_integer(range->window_count));
    add(out, "window_bytes", value_integer(range->window_count > 1 ? range->window_bytes : 0));
}

static void name_tensor(const kernel_call *self, int index, names *out) {
    const bound_tensor *tensor = &self->bindings.tensors[index];
    name_binding(self, tensor->binding, out);
    add(out, "t", value_word(tensor->name));
    add(out, "type", value_word(format_of(tensor->view.type)->name));
    add(out, "rank", value_integer(tensor->view.rank));
    add(out, "packed", value_bool(tensor->view.packing));
    add(out, "quantized", value_bool(format_is_quantized(tensor->view.type)));
    add(out, "alignment", value_integer(format_of(tensor->view.type)->alignment));
    add(out, "f32_scales", value_bool(format_of(tensor->view.type)->scale_type == ASSAY_F32));
    add(out, "bits", value_integer(format_of(tensor->view.type)->integer_bits));
    add(out, "group", value_integer(format_of(tensor->view.type)->group_values));
    add(out, "minima", value_bool(format_of(tensor->view.type)->has_minimum));
    add(out, "multiples", value_bool(format_of(tensor->view.type)->group_scale_bits));
    add(out, "levels", value_word(webgpu_levels(tensor->view.type)));
    add(out, "aligned", value_bool(is_aligned(tensor)));
    add(out, "reach", value_integer(tensor->grain));
    add(out, "written", value_bool(tensor->written));
}

static uint64_t hash_names(uint64_t key, const names *self) {
    for (const variable *next = self->variables; next < self->variables + self->count; next++) {
        key = hash_string(hash_string(key, next->name), next->value.word);
        key = hash_bytes(key, &next->value.integer, sizeof next->value.integer);
    }
    return key;
}

uint64_t kernel_key(const kernel_call *self) {
    uint64_t key =
        hash_string(hash_string(HASH_START, self->problem->op->name), self->dispatch->source);
    number numbers[MOST_NUMBERS]; // whose order is the layout of `args`
    for (int i = 0, count = list_numbers(self, numbers); i < count; i++)
        key = hash_string(key, numbers[i].name);
    names found;
    for (int i = -1; i < self->bindings.tensor_count; i++) {
        found.count = 0;
        if (i < 0)
            name_kernel(self, &found);
        else
            name_tensor(self, i, &found);
        key = hash_names(key, &found);
    }
    return key;
}

// ---- The source ----

static assay_status expand(const char *path, const names *own, const scope *outer, expansion *out,
                           assay_error *error) {
    template_source source = {path, embedded_text(webgpu_sources, path), webgpu_sources};
    if (!source.text)
        return FAIL(error, ASSAY_ERROR_COMPILE, "%s is not built in", path);
    return template_expand(&source, &(scope){own->variables, own->count, outer}, out, error);
}

static assay_status assemble(const kernel_call *self, const text *arguments, expansion *out,
                             assay_error *error) {
    names shared = {0}, own = {0};
    name_kernel(self, &shared);
    const scope outer = {shared.variables, shared.count};
    TRY(expand("common/prelude.wgsl", &shared, NULL, out, error));
    TRY(template_expand(&(template_source){"arguments", arguments->data}, NULL, out, error));
    for (int i = 0; i < self->bindings.binding_count; i++, own.count = 0) {
        name_binding(self, i, &own);
        TRY(expand("common/binding.wgsl", &own, &outer, out, error));
    }
    for (int i = 0; i < self->bindings.tensor_count; i++, own.count = 0) {
        name_tensor(self, i, &own);
        TRY(expand("common/tensor.wgsl", &own, &outer, out, error));
    }
    return expand(self->dispatch->source, &shared, NULL, out, error);
}

assay_status kernel_source(const kernel_call *self, expansion *out, assay_error *error) {
    text arguments = {0};
    declare_arguments(self, &arguments);
    assay_status status =
        arguments.failed ? FAIL_NO_MEMORY(error) : assemble(self, &arguments, out, error);
    text_free(&arguments);
    return status;
}
