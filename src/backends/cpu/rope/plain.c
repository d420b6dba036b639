// Idea:   a row's angles are worked out once, 256 pairs at a time, and serve all of its heads.
// Split:  a group is one row of one sequence.
// Limits: none.
#include "backends/cpu/rope/rope.h"

enum { PIECE = ROTATION_PAIRS };

static run head_of(const problem *problem, int operand, int64_t group, int64_t head) {
    int64_t rows = problem->axes[ROPE_ROWS];
    return run_in_head(&problem->views[operand], group / rows, group % rows, head, 0,
                       problem->axes[ROPE_HEAD_DIM]);
}

// Every `step`th value of a run, from `first` on.
static run part_of(run whole, int64_t first, int64_t step, int64_t count) {
    return (run){whole.tensor, whole.first + first * whole.stride, step * whole.stride, count};
}

static void rotate(const rotation *self, const problem *problem, run x, run out) {
    bool interleaved = problem->parameters[ROPE_INTERLEAVED] != 0;
    int64_t step = interleaved ? 2 : 1, first = self->first * step;
    int64_t partner = first + (interleaved ? 1 : rope_pairs(problem));
    float spare[2][PIECE], results[2][PIECE];
    const float *real = run_read(part_of(x, first, step, self->count), spare[0]);
    const float *imaginary = run_read(part_of(x, partner, step, self->count), spare[1]);
    for (int64_t i = 0; i < self->count; i++) {
        results[0][i] = real[i] * self->cosines[i] - imaginary[i] * self->sines[i];
        results[1][i] = real[i] * self->sines[i] + imaginary[i] * self->cosines[i];
    }
    run_write(part_of(out, first, step, self->count), results[0]);
    run_write(part_of(out, partner, step, self->count), results[1]);
}

static void copy_from(int64_t first, run x, run out) {
    for (; first < x.count; first += PIECE) {
        float spare[PIECE];
        int64_t count = min_i64(PIECE, x.count - first);
        run_write(part_of(out, first, 1, count), run_read(part_of(x, first, 1, count), spare));
    }
}

void rope_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    int64_t rows = problem->axes[ROPE_ROWS], pairs = rope_pairs(problem);
    rotation piece;
    for (int64_t first = 0; first < pairs; first += PIECE) {
        rotation_start(&piece, problem, first);
        for (int64_t group = begin; group < end; group++) {
            rotation_turn(&piece, task, group / rows, group % rows);
            for (int64_t head = 0; head < problem->axes[ROPE_HEADS]; head++) {
                run x = head_of(problem, ROPE_X, group, head);
                run out = head_of(problem, ROPE_OUT, group, head);
                rotate(&piece, problem, x, out);
                if (piece.first == 0)
                    copy_from(2 * pairs, x, out);
            }
        }
    }
}
