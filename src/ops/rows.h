// The numbering shared by the ops that turn each row of [batch, rows, dim] into another.
#pragma once

#include "ops/gating.h"
#include "ops/op.h"

enum { ROWS_BATCH, ROWS_ROWS, ROWS_DIM };

// clang-format off
#define ROWS_AXES {{"batch", 1}, {"rows", 2048}, {"dim", 2048}}
// clang-format on
#define ROWS_OPERAND(type, field) OPERAND(type, field, ROWS_BATCH, ROWS_ROWS, ROWS_DIM)
#define ROWS_BROADCAST (AXIS_BIT(ROWS_BATCH) | AXIS_BIT(ROWS_ROWS))

// rms_norm and layer_norm. What the second adds is a bias, and the first a residual, which to a
// kernel is a bias with rows.
enum { NORM_X, NORM_WEIGHT, NORM_OUT, NORM_BIAS, NORM_RESIDUAL = NORM_BIAS };
enum { NORM_EPS, NORM_SCALE };

static inline float norm_scale(const problem *problem) {
    return problem->op == &op_rms_norm ? (float)problem->parameters[NORM_SCALE] : 1;
}

// For the ops that have an RMS norm in them.
#define NORM_EPS_PARAMETER(type, field)                                                            \
    PARAMETER(type, field), .zero_means = 1e-6, .low = FLT_MIN, .high = FLT_MAX
double inverse_rms(const float *x, int64_t dim, double eps);
double norm_error(int64_t dim, arithmetic declared); // as a share of the result

enum { GATED_NORM_X, GATED_NORM_GATE, GATED_NORM_WEIGHT, GATED_NORM_OUT };
double gated_norm_error(int64_t dim, arithmetic declared); // as a share of the norm times the gate

enum { ADD_A, ADD_B, ADD_OUT };
enum { ADD_SCALE };

enum { COPY_X, COPY_OUT };

enum { GATED_GATE, GATED_UP, GATED_OUT };
enum { GATED_ACTIVATION, GATED_ALPHA, GATED_LIMIT };

// gelu, softmax and softcap.
enum { UNARY_X, UNARY_OUT };
enum { GELU_EXACT };
enum { SOFTCAP_CAP };

// Of a gated_activation, or of a gelu.
gating rows_gating(const problem *problem);

static inline int64_t rows_count(const problem *problem) {
    return problem->axes[ROWS_BATCH] * problem->axes[ROWS_ROWS];
}

static inline double rows_values(const problem *problem) {
    return (double)rows_count(problem) * (double)problem->axes[ROWS_DIM];
}
