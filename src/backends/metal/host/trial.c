// Running a small case, and comparing it with the op's reference on the CPU. This is to catch a
// kernel that a compiler or a GPU gets wrong; it is `assay check` that judges one closely.
#include <inttypes.h>
#include <stdlib.h>

#include "backends/metal/host/small_case.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "ops/problem.h"
#include "runtime/batch.h"

enum { MOST_ROWS = 512 }; // that are compared, of a case that could not be made small
enum { SLACK = 4 };       // times the op's bound: a right kernel must never be passed over

typedef struct trial {
    op_call call;
    problem problem;
    float *values[OP_MAX_OPERANDS]; // in row-major order, as op_inputs
    float *spans[OP_MAX_OPERANDS];  // in the order of memory, gaps included
    expected *row;                  // or all of them, of an op that scans
} trial;

static bool is_only_written(const op *op, int operand) {
    return operand_is(op, operand, OPERAND_OUTPUT) && !operand_is(op, operand, OPERAND_UPDATED);
}

static int64_t place_of(const view *view, int64_t index) {
    int64_t length = view->shape[view->rank - 1];
    return view_row_offset(view, index / length) + index % length * view->strides[view->rank - 1];
}

// A vector is positive and below 1, which suits factors and uniform numbers as well as weights.
static float draw(const problem *problem, int operand, int64_t index) {
    const view *view = &problem->views[operand];
    uint64_t bits = random_at((uint64_t)operand + 1, (uint64_t)index);
    unsigned indexed = problem->op->operands[operand].indexes;
    if (view->type == ASSAY_I32)
        return indexed ? (float)(bits % (uint64_t)problem->axes[__builtin_ctz(indexed)]) : 0;
    return view->rank == 1 ? 0.25F + 0.5F * random_uniform(bits) : random_normal(bits);
}

static assay_status allocate(trial *self, assay_device *device, int operand, assay_error *error) {
    const view *view = &self->problem.views[operand];
    assay_tensor *tensor = &self->call.tensors[operand];
    int64_t count = view_count(view);
    self->values[operand] = calloc((size_t)(count + view_minima(view)), sizeof(float));
    self->spans[operand] = calloc((size_t)view->span, sizeof(float));
    if (!self->values[operand] || !self->spans[operand])
        return FAIL_NO_MEMORY(error);
    for (int64_t i = 0; i < count; i++)
        self->values[operand][i] = draw(&self->problem, operand, i);
    tensor->buffer = assay_buffer_new(device, tensor->offset + (size_t)view->bytes, error);
    return tensor->buffer ? ASSAY_OK : error->status;
}

static void *memory_of(const trial *self, int operand) {
    const assay_tensor *tensor = &self->call.tensors[operand];
    return host_pointer(tensor->buffer->address + tensor->offset);
}

static void decode(trial *self, int operand) {
    const view *view = &self->problem.views[operand];
    format_of(view->type)
        ->decode(memory_of(self, operand), (value_range){.count = view->span, .total = view->span},
                 self->spans[operand]);
}

// Leaves the values as their type holds them.
static void store(trial *self, int operand) {
    const view *view = &self->problem.views[operand];
    const format *storage = format_of(view->type);
    float *values = self->values[operand], *span = self->spans[operand];
    int64_t count = view_count(view);
    for (int64_t i = 0; i < count; i++)
        span[place_of(view, i)] = values[i];
    storage->encode(span, (value_range){.count = view->span, .total = view->span},
                    memory_of(self, operand));
    decode(self, operand);
    for (int64_t i = 0; i < count; i++)
        values[i] = span[place_of(view, i)];
    for (int64_t group = 0; group < view_minima(view); group++) {
        int64_t first = group * storage->group_values, within = first % storage->block_values;
        quantized_block block;
        storage->read_block(memory_of(self, operand),
                            (value_range){first - within, storage->block_values, count}, &block);
        values[count + group] = group_minimum(&block, (int)within / storage->group_values);
    }
}

static assay_status make_inputs(trial *self, assay_device *device, assay_error *error) {
    const op *op = self->problem.op;
    FOR_EACH (i, op->operands)
        if (self->problem.views[i].rank)
            TRY(allocate(self, device, i, error));
    if (op->shape_inputs)
        op->shape_inputs(&self->problem, PATTERN_NORMAL, HASH_START, self->values);
    FOR_EACH (i, op->operands) {
        if (self->values[i] && is_only_written(op, i))
            memset(memory_of(self, i), 0xff, (size_t)self->problem.views[i].bytes);
        else if (self->values[i])
            store(self, i);
    }
    return ASSAY_OK;
}

static bool is_near(double got, const expected *wanted, error_terms share, const format *storage) {
    if (got == wanted->value || (isnan(got) && isnan(wanted->value)))
        return true;
    double allowed = (share.value + storage->unit_roundoff) * fabs(wanted->value) +
                     share.magnitude * wanted->magnitude + share.sensitivity * wanted->sensitivity +
                     (is_by_convention(wanted) ? 0 : share.spread * wanted->spread) +
                     share.absolute + storage->underflow;
    return fabs(got - wanted->value) <= SLACK * allowed;
}

static assay_status compare(trial *self, int output, const variant *variant, assay_error *error) {
    const problem *problem = &self->problem;
    const view *view = &problem->views[output];
    int64_t rows = view_rows(view), length = view->shape[view->rank - 1];
    free(self->row);
    bool is_whole = problem->op->reference_scan != NULL;
    self->row = malloc((size_t)(is_whole ? rows * length : length) * sizeof *self->row);
    const float *const *inputs = (const float *const *)self->values;
    if (!self->row || (is_whole && !problem_scan_all(problem, inputs, output, self->row)))
        return FAIL_NO_MEMORY(error);
    decode(self, output);
    error_terms share = problem->op->bound(problem, variant->arithmetic).worst;
    int64_t compared = min_i64(rows, MOST_ROWS);
    for (int64_t turn = 0; turn < compared; turn++) {
        int64_t row = turn * (rows - 1) / max_i64(compared - 1, 1);
        const expected *wanted = self->row + (is_whole ? row * length : 0);
        if (!is_whole)
            problem->op->reference(problem, inputs, output, row, self->row);
        for (int64_t i = 0; i < length; i++) {
            double got = self->spans[output][place_of(view, row * length + i)];
            if (!is_near(got, &wanted[i], share, format_of(view->type)))
                return FAIL(error, ASSAY_ERROR_DEVICE,
                            "value %" PRId64 " of %s is %.9g, and the CPU has %.9g",
                            row * length + i, problem->op->operands[output].name, got,
                            wanted[i].value);
        }
    }
    return ASSAY_OK;
}

static assay_status run_once(const trial *self, const variant *variant, assay_device *device,
                             assay_error *error) {
    assay_batch *batch = batch_new(device, LAUNCH_DIRECT);
    batch_add_call(batch, &self->call, variant);
    assay_status status = batch_poison_scratch(batch, error);
    if (status == ASSAY_OK)
        status = batch_run(batch, error);
    assay_batch_free(batch);
    return status;
}

// A verdict lasts, and a fault may be another's: that of an earlier batch, or of another program.
static assay_status run(trial *self, const variant *variant, assay_device *device,
                        assay_error *error) {
    TRY(make_inputs(self, device, error));
    assay_status status = run_once(self, variant, device, error);
    if (status == ASSAY_ERROR_DEVICE)
        status = run_once(self, variant, device, error);
    FOR_EACH (i, self->problem.op->operands)
        if (status == ASSAY_OK && self->values[i] &&
            operand_is(self->problem.op, i, OPERAND_OUTPUT))
            status = compare(self, i, variant, error);
    return status;
}

assay_status sketch_try(const sketch *self, const variant *variant, assay_device *device,
                        assay_error *error) {
    trial *work = calloc(1, sizeof *work);
    if (!work)
        return FAIL_NO_MEMORY(error);
    assay_status status = sketch_bind(self, &work->call, &work->problem)
                              ? run(work, variant, device, error)
                              : FAIL(error, ASSAY_ERROR_UNSUPPORTED, "it has no small case");
    for (int i = 0; i < OP_MAX_OPERANDS; i++) {
        free(work->values[i]);
        free(work->spans[i]);
        assay_buffer_free(work->call.tensors[i].buffer);
    }
    free(work->row);
    free(work);
    return status;
}
