// add and copy.
//
// Idea:   contiguous f32 is used where it lies; anything else passes through floats on the stack.
// Split:  a group is a piece of one row, so that one long row keeps every thread busy.
// Limits: none.
#include "backends/cpu/elementwise/elementwise.h"

void add_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    float scale = (float)problem->parameters[ADD_SCALE];
    for (int64_t group = begin; group < end; group++) {
        float spare[3][PIECE_VALUES];
        piece next = piece_at(problem, group);
        const float *a = run_read(piece_of(problem, ADD_A, next), spare[ADD_A]);
        const float *b = run_read(piece_of(problem, ADD_B, next), spare[ADD_B]);
        run out = piece_of(problem, ADD_OUT, next);
        float *results = run_floats_or(out, spare[ADD_OUT]);
        for (int64_t i = 0; i < next.count; i++)
            results[i] = (a[i] + b[i]) * scale;
        run_write(out, results);
    }
}

void copy_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    for (int64_t group = begin; group < end; group++) {
        float spare[PIECE_VALUES];
        piece next = piece_at(problem, group);
        run_write(piece_of(problem, COPY_OUT, next),
                  run_read(piece_of(problem, COPY_X, next), spare));
    }
}
