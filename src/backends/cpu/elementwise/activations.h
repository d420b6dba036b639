// gated_activation, gelu and softcap. Each instruction set compiles these for itself.
//
// Idea:   the loops of gating.h and exponential.h, which have no call and no branch.
// Split:  a group is a piece of one row, so that one long row keeps every thread busy.
// Limits: none.
#pragma once

#include "backends/cpu/elementwise/elementwise.h"
#include "backends/cpu/gating.h"

SPECIALISED void activate_pieces(const problem *problem, int64_t begin, int64_t end,
                                 run_decoder *decode, run_writer *write) {
    bool gated = problem->op == &op_gated_activation;
    gating function = rows_gating(problem);
    for (int64_t group = begin; group < end; group++) {
        float spare[2][PIECE_VALUES], results[PIECE_VALUES];
        piece next = piece_at(problem, group);
        const float *x =
            run_read_with(decode, piece_of(problem, gated ? GATED_GATE : UNARY_X, next), spare[0]);
        if (gated) {
            const float *up = run_read_with(decode, piece_of(problem, GATED_UP, next), spare[1]);
            apply_gating(function, x, up, next.count, results);
        } else {
            activate(function, x, next.count, results);
        }
        write(piece_of(problem, gated ? GATED_OUT : UNARY_OUT, next), results);
    }
}

SPECIALISED void cap_pieces(const problem *problem, int64_t begin, int64_t end, run_decoder *decode,
                            run_writer *write) {
    float cap = (float)problem->parameters[SOFTCAP_CAP];
    for (int64_t group = begin; group < end; group++) {
        float values[PIECE_VALUES];
        piece next = piece_at(problem, group);
        decode(piece_of(problem, UNARY_X, next), values);
        for (int64_t i = 0; i < next.count; i++)
            values[i] = soft_cap(values[i], cap);
        write(piece_of(problem, UNARY_OUT, next), values);
    }
}
