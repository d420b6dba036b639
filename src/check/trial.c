#include "check/trial.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "check/tensor_lines.h"

static bool is_output(const case_layout *layout, int operand) {
    return operand_is(layout->call.op, operand, OPERAND_OUTPUT);
}

static bool is_input(const test_case *test_case, int operand) {
    return !operand_is(test_case->op, operand, OPERAND_OUTPUT) ||
           operand_is(test_case->op, operand, OPERAND_UPDATED) ||
           case_is_prefilled(test_case, operand);
}

static int64_t unpacked_bytes(const case_layout *layout) {
    int64_t bytes = 0;
    FOR_EACH (i, layout->call.op->operands)
        if (layout->problem.views[i].packing)
            bytes = max_i64(bytes, layout->plain[i].bytes);
    return bytes;
}

int64_t trial_bytes(const test_case *test_case, const case_layout *layout) {
    int64_t bytes = unpacked_bytes(layout);
    FOR_EACH (i, layout->call.op->operands) {
        const view *operand = &layout->problem.views[i];
        if (is_output(layout, i))
            bytes += view_count(operand) * (int64_t)sizeof(expected);
        if (is_input(test_case, i))
            bytes += (view_count(operand) + view_minima(operand)) * (int64_t)sizeof(float) +
                     operand->bytes;
    }
    return bytes;
}

assay_status trial_new(trial *self, const test_case *test_case, const case_layout *layout,
                       team *team, assay_error *error) {
    *self = (trial){test_case, layout, team, .weight_scale = 1};
    self->unpacked = malloc((size_t)unpacked_bytes(layout) + 1);
    bool complete = self->unpacked;
    FOR_EACH (i, layout->call.op->operands) {
        const view *operand = &layout->problem.views[i];
        size_t count = (size_t)view_count(operand);
        if (count && is_output(layout, i)) {
            self->results[i] = malloc(count * sizeof(expected));
            self->known_rows[i] = calloc((size_t)view_rows(operand), sizeof(bool));
            complete &= self->results[i] && self->known_rows[i];
        }
        if (count && is_input(test_case, i)) {
            self->values[i] = malloc((count + (size_t)view_minima(operand)) * sizeof(float));
            self->images[i] = malloc((size_t)operand->bytes);
            complete &= self->values[i] && self->images[i];
        }
    }
    return complete ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

void trial_free(trial *self) {
    for (int i = 0; i < OP_MAX_OPERANDS; i++) {
        free(self->images[i]);
        free(self->values[i]);
        free(self->results[i]);
        free(self->known_rows[i]);
    }
    free(self->unpacked);
    *self = (trial){0};
}

// ---- Outputs ----

typedef struct output_job {
    const trial *trial;
    int output;
    const bool *wanted;
} output_job;

static void compute_rows(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    const output_job *job = context;
    const trial *self = job->trial;
    const problem *problem = &self->layout->problem;
    const view *output = &problem->views[job->output];
    for (int64_t row = begin; row < end; row++) {
        if (!job->wanted[row] || self->known_rows[job->output][row])
            continue;
        problem->op->reference(problem, (const float *const *)self->values, job->output, row,
                               self->results[job->output] + row * output->shape[output->rank - 1]);
        self->known_rows[job->output][row] = true;
    }
}

assay_status trial_compute(trial *self, int output, const bool *wanted, assay_error *error) {
    const problem *problem = &self->layout->problem;
    if (problem->op->prepare_reference)
        TRY(problem->op->prepare_reference(problem, (const float *const *)self->values,
                                           random_at(self->seed, self->pattern) | 1, error));
    team_for(self->team, view_rows(&self->layout->plain[output]), compute_rows,
             &(output_job){self, output, wanted});
    return ASSAY_OK;
}

void trial_take_output(const trial *self, int output, uint8_t *image, const uint8_t *background,
                       float *values) {
    const view *operand = &self->layout->plain[output];
    const format *storage = format_of(operand->type);
    bool is_quantized = format_is_quantized(operand->type);
    for (int64_t index = 0; index < line_count(operand); index++) {
        line at = line_of(operand, index);
        for (int64_t done = 0; done < at.length;) {
            value_range range = piece_of(operand, &at, done);
            storage->decode(image, range, values + at.in_order + done);
            int64_t start = range.first * storage->block_bytes;
            if (!is_quantized)
                memcpy(image + start, background + start,
                       (size_t)(range.count * storage->block_bytes));
            done += range.count;
        }
    }
    if (is_quantized) // only a kernel file has such an output, and without gaps
        memcpy(image, background, (size_t)operand->bytes);
}
