// Angles are worked out in float64. In float32 they would be off by 1e-2 at position 131,071.
#include <math.h>

#include "backends/cpu/integers.h"
#include "backends/cpu/rope/rope.h"

void rotation_start(rotation *self, const problem *problem, int64_t first) {
    const view *factors = &problem->views[ROPE_FACTORS];
    self->first = first;
    self->count = min_i64(ROTATION_PAIRS, rope_pairs(problem) - first);
    if (problem->views[ROPE_COS].rank)
        return;
    float spare[ROTATION_PAIRS];
    const float *divisors =
        factors->rank ? run_read(run_in_vector(factors, first, self->count), spare) : NULL;
    double base = problem->parameters[ROPE_BASE], step = -1 / (double)rope_pairs(problem);
    double frequency = problem->parameters[ROPE_POSITION_SCALE] * pow(base, step * (double)first);
    double ratio = pow(base, step); // 256 products by it lose 9 bits, of the 19 that are spare
    for (int64_t i = 0; i < self->count; i++) {
        self->frequencies[i] = divisors ? frequency / divisors[i] : frequency;
        frequency *= ratio;
    }
}

void rotation_turn(rotation *self, const host_task *task, int64_t batch, int64_t row) {
    const problem *problem = task->problem;
    const view *views = problem->views;
    int64_t position = (int64_t)problem->parameters[ROPE_POSITION] +
                       (rope_is_consecutive(problem) ? row : 0) +
                       integer_at(run_in_matrix(&views[ROPE_POSITIONS], batch, row, 1));
    if (has_lengths(problem)) {
        index_reader from = indices_in_memory(problem);
        sequence_rows own = sequence_of_row(&from, batch, row);
        position = position_of_row(&own, row);
        if (own.was_clamped)
            report_clamping(task);
    }
    position = clamp_and_report(task, position, rope_last_position(problem));
    if (views[ROPE_COS].rank) {
        run_decode(run_in_matrix(&views[ROPE_COS], position, self->first, self->count),
                   self->cosines);
        run_decode(run_in_matrix(&views[ROPE_SIN], position, self->first, self->count),
                   self->sines);
        return;
    }
    for (int64_t i = 0; i < self->count; i++) {
        double angle = (double)position * self->frequencies[i];
        self->cosines[i] = (float)cos(angle);
        self->sines[i] = (float)sin(angle);
    }
}
