// An op is described once, here: validation, the checker, the benchmark and `assay list` all read
// this description. It says what the op means, and nothing of how it runs.
#pragma once

#include <assay/ops.h>

#include "formats/view.h"

enum { OP_MAX_AXES = 8, OP_MAX_OPERANDS = 10, OP_MAX_PARAMETERS = 8 };

typedef struct op op;

// ---- Calls ----

// One use of an op as the caller gave it, with operands and parameters in the description's order.
typedef struct op_call {
    const op *op;
    assay_tensor tensors[OP_MAX_OPERANDS];
    double parameters[OP_MAX_PARAMETERS];
    assay_math math;
    bool invariant;
    const char *label; // for error messages; may be NULL
} op_call;

// A call that has been validated: all that a reference or a variant needs to know.
typedef struct problem {
    const op *op;
    int64_t axes[OP_MAX_AXES];
    view views[OP_MAX_OPERANDS];
    double parameters[OP_MAX_PARAMETERS]; // with defaults filled in
    assay_math math;
    bool invariant;
} problem;

// ---- Error bounds ----

// The unit roundoff of float32.
#define F32_ROUNDOFF 0x1p-24

// What a variant declares about its arithmetic. Its error bound follows from this alone.
typedef struct arithmetic {
    double activation_roundoff; // of the type that it first rounds activations to; 0 if it does not
    double weight_roundoff;     // likewise for decoded weights
    bool tensor_cores;          // which truncate as they accumulate
} arithmetic;

// What the float64 reference reports for one output value.
typedef struct expected {
    double value;
    double magnitude; // the sum of the absolute values of its terms: scales the worst error
    double spread;    // the root of the sum of their squares: scales independent errors
} expected;

// An error of so much of each field of `expected`, added up.
typedef struct error_terms {
    double value, magnitude, spread;
} error_terms;

// The rounding of the result to the output's type is allowed for on top of this.
typedef struct error_bound {
    error_terms worst;   // no value may be further off
    error_terms typical; // nor may the root mean square of error over this exceed 1; 0: as `worst`
    double exact_below;  // with integer inputs, values of a smaller `magnitude` must be exact
} error_bound;

// ---- Descriptions ----

typedef struct op_axis {
    const char *name;
    int64_t example; // its size in a case that does not give one
} op_axis;

typedef enum operand_flag {
    OPERAND_OUTPUT = 1,
    OPERAND_OPTIONAL = 2,
    OPERAND_UNUSUAL = 4,   // left out of a case unless the case names it
    OPERAND_WEIGHT = 8,    // a model's constant, not an activation
    OPERAND_IN_PLACE = 16, // an output may be this very tensor
    OPERAND_PACKABLE = 32,
} operand_flag;

#define AXIS_BIT(axis) (1U << (axis))

typedef struct op_operand {
    const char *name;
    size_t offset; // in the op's public struct
    int rank;
    int axes[ASSAY_MAX_RANK];
    unsigned types;     // TYPE_BITs
    unsigned flags;     // operand_flags
    unsigned broadcast; // AXIS_BITs of the axes on which it may have size 1
} op_operand;

// OPERAND(assay_matmul, w, BATCH, N, K) gives the first four fields.
#define OPERAND(type, field, ...)                                                                  \
    .name = #field, .offset = offsetof(type, field),                                               \
    .rank = sizeof((int[]){__VA_ARGS__}) / sizeof(int), .axes = {__VA_ARGS__}

typedef enum parameter_type { PARAMETER_FLOAT, PARAMETER_INT64, PARAMETER_BOOL } parameter_type;

typedef struct op_parameter {
    const char *name;
    size_t offset;
    parameter_type type;
    double zero_means; // the default
    double low, high;  // the range allowed
} op_parameter;

// PARAMETER(assay_add, scale) gives the first three fields.
// clang-format off
#define PARAMETER(type_, field)                                                                    \
    .name = #field, .offset = offsetof(type_, field),                                              \
    .type = _Generic(((type_ *)0)->field,                                                          \
                     float: PARAMETER_FLOAT, int64_t: PARAMETER_INT64, bool: PARAMETER_BOOL)
// clang-format on

// Each input's values, decoded, in row-major order of its own shape; NULL if it was left out.
typedef const float *const op_inputs[OP_MAX_OPERANDS];

// The three arrays end at the first entry with no name. Cases are written as on the command line,
// and each list of them ends with NULL.
struct op {
    const char *name;
    const char *formula;
    size_t struct_bytes;
    op_axis axes[OP_MAX_AXES + 1];
    op_operand operands[OP_MAX_OPERANDS + 1];
    op_parameter parameters[OP_MAX_PARAMETERS + 1];

    // The AXIS_BIT along which a result's bits must not depend on how many rows there are.
    unsigned same_bits_axis;

    // Optional: conditions that the operands' descriptions cannot express.
    assay_status (*validate)(const problem *problem, assay_error *error);

    double (*flops)(const problem *problem);

    // Computes one row of the output operand `output` in float64.
    void (*reference)(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results);
    error_bound (*bound)(const problem *problem, arithmetic declared);

    // Optional, for an op whose reference is slow. With integer inputs, gives for each output row
    // the sum of value × coefficient modulo 2^64, without computing the values. False if it cannot.
    bool (*checksum)(const problem *problem, op_inputs inputs, const uint64_t *coefficients,
                     uint64_t *row_sums);

    const char *const *quick_cases; // small, and enough to reach every variant
    const char *const *check_cases; // in addition to those
    const char *const *bench_cases;
};

// ---- The list of ops ----

enum { OP_FIRST = ASSAY_OP_MATMUL, OP_END = ASSAY_OP_COPY + 1 };

extern const op op_matmul, op_rms_norm, op_layer_norm, op_add, op_copy;

// NULL for a number that is not an op.
const op *op_of(int kind);
int op_kind(const op *self);

assay_status op_find(const char *name, const op **result, assay_error *error);

// Loops over the index of each axis, operand or parameter: FOR_EACH(i, op->operands)
#define FOR_EACH(index, entries)                                                                   \
    for (int index = 0; (entries)[index].name; (index)++) // NOLINT(bugprone-macro-parentheses)

static inline bool operand_is(const op *self, int operand, operand_flag flag) {
    return self->operands[operand].flags & flag;
}
