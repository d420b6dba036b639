// Idea:   count each token of a piece of a row, then lower the logits of those that occur.
// Split:  a group is one piece.
// Limits: none.
#include "backends/cpu/cpu.h"
#include "backends/cpu/integers.h"
#include "ops/penalize.h"

enum { PIECE = 2048 };

static void penalize_piece(const problem *problem, int64_t batch, int64_t row, int64_t first) {
    const view *views = problem->views;
    int64_t length = min_i64(PIECE, problem->axes[ROWS_DIM] - first);
    float values[PIECE], recent[PIECE] = {0};
    for (int64_t i = 0; i < penalize_seen_by(problem, row); i++) {
        int64_t id = integer_at(run_in_matrix(&views[PENALIZE_RECENT], batch, i, 1));
        if (id >= first && id < first + length)
            recent[id - first]++;
    }
    run_decode(run_in_row(&views[PENALIZE_LOGITS], batch, row, first, length), values);
    float repetition = (float)problem->parameters[PENALIZE_REPETITION];
    float presence = (float)problem->parameters[PENALIZE_PRESENCE];
    float frequency = (float)problem->parameters[PENALIZE_FREQUENCY];
    for (int64_t i = 0; i < length; i++) {
        int64_t earlier = integer_at(run_in_matrix(&views[PENALIZE_COUNTS], batch, first + i, 1));
        if (earlier == 0 && recent[i] == 0)
            continue;
        values[i] = values[i] > 0 ? values[i] / repetition : values[i] * repetition;
        float count = (float)max_i64(earlier, 0) + recent[i];
        if (count > 0)
            values[i] = values[i] - presence - count * frequency;
    }
    run_write(run_in_row(&views[PENALIZE_OUT], batch, row, first, length), values);
}

static void penalize_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    int64_t pieces = ceil_div(problem->axes[ROWS_DIM], PIECE), rows = problem->axes[ROWS_ROWS];
    for (int64_t group = begin; group < end; group++)
        penalize_piece(problem, group / pieces / rows, group / pieces % rows,
                       group % pieces * PIECE);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, penalize_plain,
                     rows_count(problem) * ceil_div(problem->axes[ROWS_DIM], PIECE));
    return NULL;
}

const variant cpu_penalize_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each piece of a row",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};
