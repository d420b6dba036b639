// The numbering of matmul's axes, operands and parameters.
#pragma once

#include "base/sizes.h"
#include "ops/gating.h"
#include "ops/scales.h"

enum { MATMUL_BATCH, MATMUL_M, MATMUL_N, MATMUL_K };
enum { MATMUL_X, MATMUL_W, MATMUL_BIAS, MATMUL_OUT, MATMUL_NORM_WEIGHT, MATMUL_RESIDUAL };
enum {
    MATMUL_X_SCALES = MATMUL_RESIDUAL + 1,
    MATMUL_W_SCALES,
    MATMUL_STORED_SCALE,
    MATMUL_OUT_SCALES
};
enum { MATMUL_SOFTCAP, MATMUL_NORM_EPS, MATMUL_GATE, MATMUL_GATE_ALPHA, MATMUL_GATE_LIMIT };

enum { MATMUL_FUSIONS = FUSION_NORM | FUSION_GATE | FUSION_RESIDUAL };

// n then counts the rows of w, gate and up alike, and out has half as many columns.
static inline bool matmul_quantizes(const problem *problem) {
    return problem->views[MATMUL_STORED_SCALE].rank || problem->views[MATMUL_OUT_SCALES].rank;
}

static inline bool matmul_is_gated(const problem *problem) {
    return (int)problem->parameters[MATMUL_GATE] != ASSAY_GATE_NONE;
}

static inline gating matmul_gating(const problem *problem) {
    gating self = gating_from(&problem->parameters[MATMUL_GATE]);
    self.activation -= ASSAY_GATE_SILU;
    return self;
}

// How many tiles of `rows` by `columns` cover the product.
static inline int64_t matmul_tile_count(const problem *problem, int rows, int columns) {
    const int64_t *axes = problem->axes;
    return axes[MATMUL_BATCH] * ceil_div(axes[MATMUL_M], rows) * ceil_div(axes[MATMUL_N], columns);
}

// matmul_fusions.c
assay_status matmul_validate(const problem *problem, assay_error *error);
assay_status matmul_lower(lowering *self, assay_error *error);

// matmul_cases.c
extern const char *const matmul_quick_cases[], *const matmul_check_cases[],
                                                   *const matmul_bench_cases[];

// Up to this many rows, a row's bits never depend on how many there are.
enum { MATMUL_FEW_ROWS = 8 };

// Why a few-row variant must refuse the problem, or NULL. Those variants repeat themselves for each
// further 8 rows, which is slow, but is what `invariant` asks for.
static inline const char *matmul_refuse_many_rows(const problem *problem) {
    bool few = problem->axes[MATMUL_M] <= MATMUL_FEW_ROWS || problem->invariant;
    return few ? NULL : "takes at most 8 rows, unless invariant";
}
