#include "harness/check/trial.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "harness/check/tensor_lines.h"
#include "harness/check/witness.h"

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
            bytes += held_floats(operand) * (int64_t)sizeof(float) + operand->bytes;
    }
    return bytes;
}

void *trial_allocate(size_t count, size_t size) {
    char *memory = calloc(count, size);
#ifdef MADV_HUGEPAGE
    const size_t page = 2 * MIB;
    size_t lead = -(uintptr_t)memory % page, bytes = count * size;
    if (memory && bytes >= lead + page) // a refusal costs only time
        madvise(memory + lead, (bytes - lead) / page * page, MADV_HUGEPAGE);
#endif
    return memory;
}

assay_status trial_new(trial *self, const test_case *test_case, const case_layout *layout,
                       team *team, assay_error *error) {
    *self = (trial){test_case, layout, team, .weight_scale = 1};
    self->unpacked = trial_allocate((size_t)unpacked_bytes(layout) + 1, 1);
    bool complete = self->unpacked;
    FOR_EACH (i, layout->call.op->operands) {
        const view *operand = &layout->problem.views[i];
        size_t count = (size_t)view_count(operand);
        if (count && is_output(layout, i)) {
            self->results[i] = trial_allocate(count, sizeof(expected));
            self->known_rows[i] = calloc((size_t)view_rows(operand), sizeof(bool));
            complete &= self->results[i] && self->known_rows[i];
        }
        if (count && is_input(test_case, i)) {
            self->values[i] = trial_allocate((size_t)held_floats(operand), sizeof(float));
            self->images[i] = trial_allocate((size_t)operand->bytes, 1);
            complete &= self->values[i] && self->images[i];
        }
    }
    return complete ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

void trial_free(trial *self) {
    if (self->layout && self->test_case->op->finish_reference)
        self->test_case->op->finish_reference(&self->layout->problem);
    witness_free(self->witness);
    for (int i = 0; i < OP_MAX_OPERANDS; i++) {
        free(self->images[i]);
        free(self->values[i]);
        free(self->results[i]);
        free(self->known_rows[i]);
    }
    free(self->unpacked);
    *self = (trial){0};
}

// ---- Mixtures ----

static int64_t part_of_row(const trial *self, int operand, int64_t row) {
    const problem *problem = &self->layout->problem;
    return problem->op->part_of_row ? problem->op->part_of_row(problem, operand, row) : row;
}

pattern trial_pattern_of_row(const trial *self, int operand, int64_t row) {
    return pattern_is_mixture(self->pattern)
               ? pattern_of_part(self->pattern, part_of_row(self, operand, row))
               : self->pattern;
}

int64_t trial_parts(const trial *self) {
    return part_of_row(self, 0, view_rows(&self->layout->plain[0]) - 1) + 1;
}

// ---- Outputs ----

void trial_set_effort(trial *self, int effort) {
    self->effort = effort;
    for (int i = 0; i < OP_MAX_OPERANDS; i++)
        if (self->known_rows[i])
            memset(self->known_rows[i], 0, (size_t)view_rows(&self->layout->plain[i]));
}

typedef struct output_job {
    const trial *trial;
    int output;
    const int64_t *rows; // that are wanted, and not yet known
    int64_t row_count;
    int64_t pieces; // that each is cut into
} output_job;

static void compute_rows(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    const output_job *job = context;
    const trial *self = job->trial;
    const problem *problem = &self->layout->problem;
    const view *output = &problem->views[job->output];
    const float *const *inputs = (const float *const *)self->values;
    int64_t length = output->shape[output->rank - 1], width = ceil_div(length, job->pieces);
    for (int64_t item = begin; item < end; item++) {
        int64_t row = job->rows[item % job->row_count], first = item / job->row_count * width;
        expected *results = self->results[job->output] + row * length;
        if (job->pieces > 1)
            problem->op->reference_columns(problem, inputs, row, first,
                                           min_i64(first + width, length), results);
        else
            problem->op->reference(problem, inputs, job->output, row, results);
    }
}

typedef struct scan_job {
    const trial *trial;
    int output;
    atomic_bool failed;
} scan_job;

static void compute_scans(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    scan_job *job = context;
    const trial *self = job->trial;
    const problem *problem = &self->layout->problem;
    for (int64_t scan = begin; scan < end; scan++)
        if (!problem->op->reference_scan(problem, (const float *const *)self->values, job->output,
                                         scan, self->results[job->output]))
            job->failed = true;
}

// Any row takes them all.
static assay_status compute_by_scans(trial *self, int output, assay_error *error) {
    const problem *problem = &self->layout->problem;
    scan_job job = {self, output};
    if (!self->known_rows[output][0])
        team_for(self->team, problem->op->count_scans(problem), compute_scans, &job);
    memset(self->known_rows[output], !job.failed, (size_t)view_rows(&problem->views[output]));
    return job.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

assay_status trial_compute(trial *self, int output, const bool *wanted, assay_error *error) {
    const problem *problem = &self->layout->problem;
    reference_request request = {
        .key = random_at(self->seed, self->pattern) | 1,
        .pattern = self->pattern,
        .is_required = self->pattern == self->test_case->pattern,
        .effort = self->effort,
        .progress = self->progress,
    };
    if (self->progress)
        self->progress();
    if (problem->op->reference_scan)
        return compute_by_scans(self, output, error);
    if (problem->op->prepare_reference)
        TRY(problem->op->prepare_reference(problem, (const float *const *)self->values, request,
                                           error));
    const view *tensor = &self->layout->plain[output];
    int64_t *rows = malloc((size_t)view_rows(tensor) * sizeof *rows), count = 0;
    if (!rows)
        return FAIL_NO_MEMORY(error);
    for (int64_t row = 0; row < view_rows(tensor); row++) {
        if (wanted[row] && !self->known_rows[output][row])
            rows[count++] = row;
        self->known_rows[output][row] |= wanted[row];
    }
    // Pieces keep every thread busy on a single row, and its weights in a cache for the next row.
    const int64_t width = 128;
    int64_t pieces = problem->op->reference_columns && !problem->op->operands[output].scales_of
                         ? ceil_div(tensor->shape[tensor->rank - 1], width)
                         : 1;
    team_for(self->team, count * pieces, compute_rows,
             &(output_job){self, output, rows, count, pieces});
    free(rows);
    return ASSAY_OK;
}

void trial_take_output(const trial *self, int output, uint8_t *image, const uint8_t *background,
                       float *values) {
    const view *operand = &self->layout->plain[output];
    const format *storage = format_of(operand->type);
    hold_wide_values(operand, image, values);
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
