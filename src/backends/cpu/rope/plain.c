// Idea:   a row's angles are worked out once, in float64, and serve all of its heads. In float32
//         they would be off by 1e-2 at position 131,071.
// Split:  a group is one row of one sequence.
// Limits: none.
#include <math.h>

#include "backends/cpu/integers.h"
#include "backends/cpu/rope/rope.h"

enum { PIECE = 256 };

// Pairs [first, first + count) of every head.
typedef struct rotation {
    int64_t first, count;
    double frequencies[PIECE];
    float cosines[PIECE], sines[PIECE];
} rotation;

static void find_frequencies(rotation *self, const problem *problem) {
    const view *factors = &problem->views[ROPE_FACTORS];
    float spare[PIECE];
    const float *divisors =
        factors->rank ? run_read(run_in_vector(factors, self->first, self->count), spare) : NULL;
    for (int64_t i = 0; i < self->count; i++) {
        double exponent = -(double)(self->first + i) / (double)rope_pairs(problem);
        self->frequencies[i] = problem->parameters[ROPE_POSITION_SCALE] *
                               pow(problem->parameters[ROPE_BASE], exponent) /
                               (divisors ? divisors[i] : 1);
    }
}

static int64_t position_of(const host_task *task, int64_t batch, int64_t row) {
    const problem *problem = task->problem;
    int64_t position = (int64_t)problem->parameters[ROPE_POSITION] +
                       (rope_is_consecutive(problem) ? row : 0) +
                       integer_at(run_in_matrix(&problem->views[ROPE_POSITIONS], batch, row, 1));
    return clamp_and_report(task, position, rope_last_position(problem));
}

static void turn_to(rotation *self, const problem *problem, int64_t position) {
    const view *views = problem->views;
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
    for (piece.first = 0; piece.first < pairs; piece.first += PIECE) {
        piece.count = min_i64(PIECE, pairs - piece.first);
        if (!problem->views[ROPE_COS].rank)
            find_frequencies(&piece, problem);
        for (int64_t group = begin; group < end; group++) {
            turn_to(&piece, problem, position_of(task, group / rows, group % rows));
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
