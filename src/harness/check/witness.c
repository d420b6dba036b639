#include "harness/check/witness.h"

#include <stdlib.h>

#include "base/hash.h"
#include "harness/check/within.h"
#include "ops/attention.h"
#include "runtime/batch.h"

struct witness {
    assay_device *cpu;
    const variant *variant; // that gave the results
    uint64_t key;           // of the inputs that it had
    float *results, *magnitudes;
    size_t bytes;      // of each
    float *lse;        // if the case has that output
    float *least_keys; // for each part, the least size of any key on each axis of a head
};

void witness_free(witness *self) {
    if (!self)
        return;
    assay_device_close(self->cpu);
    free(self->results);
    free(self->magnitudes);
    free(self->lse);
    free(self->least_keys);
    free(self);
}

static assay_status open_witness(trial *trial, assay_error *error) {
    witness *self = trial->witness = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    const problem *problem = &trial->layout->problem;
    size_t count = (size_t)view_count(&problem->views[ATTENTION_OUT]);
    self->bytes = count * sizeof(float);
    self->results = trial_allocate(count, sizeof(float));
    self->magnitudes = trial_allocate(count, sizeof(float));
    self->lse = trial_allocate((size_t)view_rows(&problem->views[ATTENTION_OUT]), sizeof(float));
    self->least_keys = trial_allocate(
        (size_t)(trial_parts(trial) * problem->axes[ATTENTION_HEAD_DIM]), sizeof(float));
    if (!self->results || !self->magnitudes || !self->lse || !self->least_keys)
        return FAIL_NO_MEMORY(error);
    self->cpu = assay_device_open(ASSAY_DEVICE(.id = "cpu", .tuning_directory = ""), error);
    return self->cpu ? ASSAY_OK : error->status;
}

// ---- Asking ----

// The best variant that does not sum as the one under test does. The last takes every problem.
static const variant *choose(const witness *self, const problem *problem, const variant *tested) {
    const variant *list = backend_variants(self->cpu->backend, &op_attention), *chosen = NULL;
    struct problem exact = *problem;
    exact.math = ASSAY_MATH_EXACT;
    int order = ORDER_UNKNOWN; // which compares only within one list
    FOR_EACH (i, list)
        if (list[i].plan == tested->plan)
            order = list[i].order;
    FOR_EACH (i, list) {
        chosen = &list[i];
        bool is_alike = chosen->order == order;
        if (!is_alike && !variant_plan(chosen, &exact, &self->cpu->capabilities, &(plan){0}))
            break;
    }
    return chosen;
}

// Writes an input in row-major float32, as a cache would hold it, or only the sizes of its values.
static assay_status write_input(const trial *trial, int operand, bool sizes, assay_buffer *buffer,
                                assay_error *error) {
    enum { PIECE = 4096 };
    const view *views = trial->layout->plain;
    bool is_new = operand == ATTENTION_NEW_KEYS || operand == ATTENTION_NEW_VALUES;
    const format *storage = format_is_integer(views[operand].type) ? &format_i32 : &format_f32;
    for (int64_t first = 0, total = view_count(&views[operand]); first < total; first += PIECE) {
        float values[PIECE], stored[PIECE];
        int64_t count = min_i64(PIECE, total - first);
        memcpy(values, trial->values[operand] + first, (size_t)count * sizeof(float));
        for (int64_t i = 0; i < count && is_new; i++)
            values[i] = as_cached(views[ATTENTION_KEY_CACHE].type, values[i]);
        for (int64_t i = 0; i < count && operand == ATTENTION_VALUE_CACHE; i++)
            values[i] *= (float)trial->layout->problem.parameters[ATTENTION_VALUE_SCALE];
        for (int64_t i = 0; i < count && sizes; i++)
            values[i] = fabsf(values[i]);
        storage->encode(values, (value_range){0, count, count}, stored);
        TRY(assay_buffer_write(buffer, (size_t)first * sizeof(float), stored,
                               (size_t)count * sizeof(float), error));
    }
    return ASSAY_OK;
}

static assay_status run(const witness *self, const op_call *call, float *results,
                        assay_error *error) {
    assay_batch *batch = batch_new(self->cpu, LAUNCH_DIRECT);
    batch_add_call(batch, call, self->variant);
    assay_status status = batch_run(batch, error);
    assay_batch_free(batch);
    TRY(status);
    return assay_buffer_read(call->tensors[ATTENTION_OUT].buffer, 0, results, self->bytes, error);
}

static assay_status run_both(witness *self, const trial *trial, op_call *call, assay_error *error) {
    FOR_EACH (i, call->op->operands) {
        const view *operand = &trial->layout->plain[i];
        if (!operand->rank)
            continue;
        assay_tensor *tensor = &call->tensors[i];
        tensor->type = format_is_integer(operand->type) ? ASSAY_I32 : ASSAY_F32;
        memcpy(tensor->shape, operand->shape, (size_t)operand->rank * sizeof *tensor->shape);
        tensor->buffer =
            assay_buffer_new(self->cpu, (size_t)view_count(operand) * sizeof(float), error);
        if (!tensor->buffer)
            return error->status;
        if (!operand_is(call->op, i, OPERAND_OUTPUT))
            TRY(write_input(trial, i, false, tensor->buffer, error));
    }
    TRY(run(self, call, self->results, error));
    assay_buffer *lse = call->tensors[ATTENTION_LSE].buffer;
    size_t queries = (size_t)view_rows(&trial->layout->plain[ATTENTION_OUT]);
    if (lse)
        TRY(assay_buffer_read(lse, 0, self->lse, queries * sizeof(float), error));
    TRY(write_input(trial, ATTENTION_VALUE_CACHE, true, call->tensors[ATTENTION_VALUE_CACHE].buffer,
                    error));
    TRY(write_input(trial, ATTENTION_NEW_VALUES, true, call->tensors[ATTENTION_NEW_VALUES].buffer,
                    error));
    return run(self, call, self->magnitudes, error);
}

// A slot that no row sees holds NaNs, which are never less.
static void find_least_keys(witness *self, const trial *trial) {
    const problem *problem = &trial->layout->problem;
    int64_t dim = problem->axes[ATTENTION_HEAD_DIM];
    for (int64_t i = 0; i < trial_parts(trial) * dim; i++)
        self->least_keys[i] = largest_cached(ASSAY_F16);
    const int operands[] = {ATTENTION_KEY_CACHE, ATTENTION_NEW_KEYS};
    for (const int *next = operands; next < operands + COUNT_OF(operands); next++) {
        for (int64_t row = 0; row < view_count(&problem->views[*next]) / dim; row++) {
            const float *key = trial->values[*next] + row * dim;
            float *least = self->least_keys + attention_part_of_row(problem, *next, row) * dim;
            for (int64_t i = 0; i < dim; i++)
                least[i] = fabsf(key[i]) < least[i] ? fabsf(key[i]) : least[i];
        }
    }
}

static assay_status ask(witness *self, const trial *trial, assay_error *error) {
    op_call call = {&op_attention, .math = ASSAY_MATH_EXACT};
    memcpy(call.parameters, trial->layout->call.parameters, sizeof call.parameters);
    call.parameters[ATTENTION_SCALE] = attention_scale(&trial->layout->problem);
    call.parameters[ATTENTION_KEY_SCALE] = call.parameters[ATTENTION_VALUE_SCALE] = 1;
    assay_status status = run_both(self, trial, &call, error);
    FOR_EACH (i, call.op->operands)
        assay_buffer_free(call.tensors[i].buffer);
    find_least_keys(self, trial);
    return status;
}

// ---- Comparing ----

typedef struct screening {
    const trial *trial;
    int output;
    const error_bound *bounds;
    const float *got;
    bool *wanted;
} screening;

// Each field of the `expected` here is at most what the reference would give.
static bool is_cleared(const screening *job, int64_t row) {
    const problem *problem = &job->trial->layout->problem;
    const witness *self = job->trial->witness;
    int64_t dim = problem->axes[ATTENTION_HEAD_DIM];
    const float *q = job->trial->values[ATTENTION_Q] + row * dim;
    const float *least = self->least_keys + attention_part_of_row(problem, ATTENTION_Q, row) * dim;
    double least_score = 0;
    bool is_zero = true;
    for (int64_t i = 0; i < dim; i++) {
        least_score += fabs((double)q[i] * least[i] * attention_scale(problem));
        is_zero &= q[i] == 0;
    }
    const error_bound *bound = &job->bounds[trial_pattern_of_row(job->trial, ATTENTION_OUT, row)];
    const format *storage = format_of(problem->views[ATTENTION_OUT].type);
    double root_of_keys = sqrt((double)attention_longest_ctx(problem));
    int64_t value_dim = problem->axes[ATTENTION_VALUE_DIM];
    for (int64_t i = row * value_dim; i < (row + 1) * value_dim; i++) {
        double value = self->results[i], magnitude = self->magnitudes[i];
        expected want = {
            .value = value,
            .magnitude =
                is_zero ? fmin(magnitude, fabs(value) + 3 * magnitude / root_of_keys) : magnitude,
            .sensitivity = magnitude > fabs(value) ? (magnitude - fabs(value)) * least_score : 0};
        if (!is_within(storage, job->got[i], value, allowance(&bound->worst, &want) / 2))
            return false;
    }
    return true;
}

// The scores' mean, by their shares, is within log(keys and sink) of the log-sum-exp.
static bool is_lse_cleared(const screening *job, int64_t row) {
    const int64_t *axes = job->trial->layout->problem.axes;
    double keys = (double)attention_longest_ctx(&job->trial->layout->problem);
    const error_bound *bound = &job->bounds[trial_pattern_of_row(job->trial, ATTENTION_LSE, row)];
    for (int64_t i = row * axes[ATTENTION_HEADS]; i < (row + 1) * axes[ATTENTION_HEADS]; i++) {
        double value = job->trial->witness->lse[i];
        expected want = {
            .value = value, .magnitude = 1, .sensitivity = fmax(fabs(value) - log1p(keys), 0)};
        if (!isfinite(value) ||
            !is_within(&format_f32, job->got[i], value, allowance(&bound->worst, &want) / 2))
            return false;
    }
    return true;
}

static void screen_rows(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    const screening *job = context;
    for (int64_t row = begin; row < end; row++)
        job->wanted[row] = job->wanted[row] ||
                           !(job->output == ATTENTION_LSE ? is_lse_cleared : is_cleared)(job, row);
}

assay_status witness_screen(trial *trial, int output, const variant *variant,
                            const error_bound bounds[PATTERN_COUNT], const float *got, bool *wanted,
                            assay_error *error) {
    if (!trial->witness)
        TRY(open_witness(trial, error));
    witness *self = trial->witness;
    const struct variant *chosen = choose(self, &trial->layout->problem, variant);
    uint64_t key = random_at(trial->seed, trial->pattern) | 1;
    if (chosen != self->variant || key != self->key) {
        self->variant = chosen;
        TRY(ask(self, trial, error));
        self->key = key;
    }
    team_for(trial->team, view_rows(&trial->layout->plain[output]), screen_rows,
             &(screening){trial, output, bounds, got, wanted});
    return ASSAY_OK;
}
