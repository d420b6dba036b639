// gated_activation, gelu and softcap. Each instruction set compiles these for itself.
//
// Idea:   SiLU and GELU are both x times a sigmoid, of x or of a cubic in x. That and tanh come
//         from the exponential of a negative number, which cannot overflow.
// Split:  a group is a piece of one row, so that one long row keeps every thread busy.
// Limits: none.
#pragma once

#include "backends/cpu/elementwise/elementwise.h"
#include "backends/cpu/exponential.h"

SPECIALISED void activate_pieces(const problem *problem, int64_t begin, int64_t end,
                                 run_decoder *decode, run_writer *write) {
    bool gated = problem->op == &op_gated_activation;
    assay_activation activation =
        gated ? (assay_activation)problem->parameters[GATED_ACTIVATION] : ASSAY_ACTIVATION_GELU;
    for (int64_t group = begin; group < end; group++) {
        float spare[PIECE_VALUES], results[PIECE_VALUES];
        piece next = piece_at(problem, group);
        const float *x =
            run_read_with(decode, piece_of(problem, gated ? GATED_GATE : UNARY_X, next), spare);
        activate(activation, x, next.count, results);
        if (gated) {
            const float *up = run_read_with(decode, piece_of(problem, GATED_UP, next), spare);
            for (int64_t i = 0; i < next.count; i++)
                results[i] *= up[i];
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
