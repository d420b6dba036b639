// An op is described once, here: validation, the checker, the benchmark and `assay list` all read
// this description. It says what the op means, and nothing of how it runs.
#pragma once

#include <assay/ops.h>

#include "formats/view.h"
#include "op_table.h" // OP_END: see cmake/tables.cmake
#include "ops/bounds.h"
#include "ops/patterns.h"

enum { OP_MAX_AXES = 16, OP_MAX_OPERANDS = 16, OP_MAX_PARAMETERS = 12 };

typedef struct op op;
typedef struct lowering lowering; // see lowering.h

// ---- Calls ----

// One use of an op as the caller gave it, with operands and parameters in the description's order.
typedef struct op_call {
    const op *op;
    assay_tensor tensors[OP_MAX_OPERANDS];
    double parameters[OP_MAX_PARAMETERS];
    assay_math math;
    bool invariant;
    bool unfused;      // as in `problem`
    bool is_users;     // it is for a user's kernel, which may have more types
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
    bool unfused; // only in a case: lower every fusion, even those that the variant takes
} problem;

// ---- Descriptions ----

typedef struct op_axis {
    const char *name;
    int64_t example; // its size in a case that does not give one; 0: `complete_case` derives it
} op_axis;

typedef enum operand_flag {
    OPERAND_OUTPUT = 1,
    OPERAND_OPTIONAL = 2,
    OPERAND_UNUSUAL = 4,   // left out of a case unless the case names it
    OPERAND_WEIGHT = 8,    // a model's constant, not an activation
    OPERAND_IN_PLACE = 16, // an output may be this very tensor
    OPERAND_PACKABLE = 32,
    OPERAND_UPDATED = 64,  // an output of which the op replaces only a part
    OPERAND_STATE = 128,   // and which it reads, so that a second call gives another result
    OPERAND_FOLLOWS = 256, // has the type of the operand before, unless a case names another
    OPERAND_PAGED = 512,   // with a page table, its first two axes are the pages and their slots
    OPERAND_LOGITS = 1024, // a row is weighed against its largest value, and −infinity masks
} operand_flag;

// Work that a call may ask of an op besides its own. It asks by giving an operand of that fusion,
// or a word other than the first to a parameter of it.
typedef enum fusion {
    FUSION_NORM = 1,
    FUSION_GATE = 2,
    FUSION_RESIDUAL = 4,
    FUSION_ROPE = 8, // all of rope_store
    FUSION_CONV = 16,
    FUSION_QUANTIZE = 32, // the output, to f8_e4m3
} fusion;

#define AXIS_BIT(axis) (1U << (axis))

typedef struct op_operand {
    const char *name;
    size_t offset; // in the op's public struct
    int rank;
    int axes[ASSAY_MAX_RANK];
    type_set *types;
    unsigned flags;      // operand_flags
    unsigned broadcast;  // AXIS_BITs of the axes on which it may have size 1
    unsigned indexes;    // for an i32 operand whose values index an axis: its AXIS_BIT
    const char *setting; // what a case calls it, if not `name`; operands may share one
    fusion fusion;       // that it belongs to, if any
    unsigned halved_by;  // 1 << the parameter that, if set, halves its last axis
    unsigned scales_of;  // 1 << the operand whose scales it holds: see scales.h

    // AXIS_BITs. A case that names one of these axes has the operand, or lacks it.
    unsigned brought_by, ousted_by;
} op_operand;

// OPERAND(assay_matmul, w, BATCH, N, K) gives the first four fields.
#define OPERAND(type, field, ...)                                                                  \
    .name = #field, .offset = offsetof(type, field),                                               \
    .rank = sizeof((int[]){__VA_ARGS__}) / sizeof(int), .axes = {__VA_ARGS__}

typedef enum parameter_type {
    PARAMETER_FLOAT,
    PARAMETER_INT64,
    PARAMETER_BOOL,
    PARAMETER_ENUM
} parameter_type;

typedef struct op_parameter {
    const char *name;
    size_t offset;
    parameter_type type;
    double zero_means;        // the default
    double low, high;         // the range allowed
    double example;           // its value in a case that does not give one
    const char *const *words; // of an enum, then NULL
    fusion fusion;            // that it belongs to, if any
    bool is_unusual;          // left out of a case's settings unless it is set
} op_parameter;

// PARAMETER(assay_add, scale) gives the first three fields.
// clang-format off
#define PARAMETER(type_, field)                                                                    \
    .name = #field, .offset = offsetof(type_, field),                                              \
    .type = _Generic(((type_ *)0)->field,                                                          \
                     float: PARAMETER_FLOAT, int64_t: PARAMETER_INT64, bool: PARAMETER_BOOL,         \
                     default: PARAMETER_ENUM)
// clang-format on

// Each input's values, decoded, in row-major order of its own shape; NULL if it was left out.
// If its type has minima and its blocks lie along its rows, each group's minimum follows them.
typedef const float *const op_inputs[OP_MAX_OPERANDS];

// Whether a call raises the batch's clamp flag, in rising order of certainty.
typedef enum clamping {
    CLAMPING_FORBIDDEN,
    CLAMPING_ALLOWED, // it depends on a rounding, or on a value that a kernel need not read
    CLAMPING_REQUIRED,
} clamping;

typedef struct reference_request {
    uint64_t key; // never 0, and changes whenever the inputs do
    pattern pattern;
    bool is_required; // the case's own pattern, on which the reference must have a result
    // A bound that is estimated starts at effort 0, and a value fails only at the op's most.
    int effort;
    void (*progress)(
        void); // may be NULL; to call after each piece of work, to show that nothing hangs
} reference_request;

// The three arrays end at the first entry with no name. Cases are written as on the command line,
// and each list of them ends with NULL.
struct op {
    const char *name;
    const char *formula;
    size_t struct_bytes;
    op_axis axes[OP_MAX_AXES + 1];
    op_operand operands[OP_MAX_OPERANDS + 1];
    op_parameter parameters[OP_MAX_PARAMETERS + 1];

    // Optional: where the axes and operands of pages.h begin, and the axis that a table's pages
    // set.
    struct {
        int first_axis, first_operand, capacity_axis;
    } paging;

    // The AXIS_BIT along which a result's bits must not depend on how many rows there are.
    unsigned same_bits_axis;

    // Optional: adjusts a call that was cut down to the rows from `first` on, so that it means the
    // same for them. False if no call does.
    bool (*skip_rows)(op_call *call, int64_t first);

    // Optional, if the reference is slow and a row's bits follow from its own inputs alone. In the
    // round of integers `shape_inputs` repeats the rows after so many, and equal bits vouch for
    // them.
    int64_t row_period;

    bool may_clamp; // it reads values from buffers that can be out of range

    // Optional: conditions that the operands' descriptions cannot express.
    assay_status (*validate)(const problem *problem, assay_error *error);

    // For an op that has fusions: adds the plain calls that do the same.
    assay_status (*lower)(lowering *self, assay_error *error);

    double (*flops)(const problem *problem);
    double (*bytes)(const problem *problem); // optional, if not each operand once

    // Optional, if the inputs' values decide what is read. `bytes` is then the most that it can be.
    double (*bytes_on)(const problem *problem, op_inputs inputs);

    // Computes one row of the output operand `output` in float64.
    void (*reference)(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results);
    error_bound (*bound)(const problem *problem, arithmetic declared);

    // Optional, if some of the inputs that the checker draws raise the clamp flag.
    clamping (*clamps)(const problem *problem, op_inputs inputs);

    // Optional, if one row can be most of the work: columns [begin, end) of it. `results` is the
    // start of the row.
    void (*reference_columns)(const problem *problem, op_inputs inputs, int64_t row, int64_t begin,
                              int64_t end, expected *results);

    // In place of `reference`, where a row follows from those before it. A scan is a part of the
    // problem that depends on no other. The second fills in that part of `results`, which is the
    // whole of the output, and returns false if it has no memory.
    int64_t (*count_scans)(const problem *problem);
    bool (*reference_scan)(const problem *problem, op_inputs inputs, int output, int64_t scan,
                           expected *results);

    // Optional, for a reference that works on whole tensors and can fail. The first is called
    // before `reference` is, and the second when the case is over.
    assay_status (*prepare_reference)(const problem *problem, op_inputs inputs,
                                      reference_request request, assay_error *error);
    void (*finish_reference)(const problem *problem);
    int most_effort; // see reference_request

    // Optional, for an op whose reference is slow. With integer inputs, gives for each output row
    // the sum of value × coefficient modulo 2^64, without computing the values. False if it cannot.
    bool (*checksum)(const problem *problem, op_inputs inputs, const uint64_t *coefficients,
                     uint64_t *row_sums);

    // Optional: derives the axes of a case that are still 0, and any parameter that follows from
    // them. An axis that no operand has is only for cases, and plans must not look at it.
    assay_status (*complete_case)(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error);

    // Optional: the independent part of the problem that a row of an operand belongs to, if that is
    // not the row itself. In a mixture each part has a pattern of its own. The last row of the
    // first operand is in the last part.
    int64_t (*part_of_row)(const problem *problem, int operand, int64_t row);

    // Optional: makes the inputs that were drawn valid and telling. It sets every i32 operand.
    void (*shape_inputs)(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]);

    const char *const *quick_cases; // small, and enough to reach every variant
    const char *const *check_cases; // in addition to those
    const char *const *bench_cases;
};

// ---- The list of ops ----

enum { OP_FIRST = ASSAY_OP_MATMUL };

// For each ASSAY_OP_NAME, its op_name. The build makes this from the enum: see cmake/tables.cmake.
extern const op *const op_table[OP_END];

// Those that other code refers to.
extern const op op_matmul, op_rms_norm, op_layer_norm, op_add, op_copy, op_gated_activation,
    op_gelu, op_softcap, op_softmax, op_embedding, op_rope, op_kv_store, op_attention, op_sample,
    op_rope_store;
extern const op op_causal_conv, op_gated_norm, op_delta_net;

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

// A user's kernel may also have any float where the op has f32, and any integer where it has i32.
static inline bool operand_takes_from_users(const op_operand *self, assay_type type) {
    const format *own = format_of(type);
    return self->types(own) || (own->kind == FORMAT_OTHER_FLOAT && self->types(&format_f32)) ||
           (own->kind == FORMAT_INTEGER && self->types(&format_i32));
}

static inline bool operand_takes(const op_operand *self, assay_type type) {
    return self->types(format_of(type));
}

// How many of its axis each index along an operand's axis `own` stands for: 1, or 2 if halved.
static inline int operand_step(const op_operand *self, int own, const double *parameters) {
    return own == self->rank - 1 && self->halved_by &&
                   parameters[__builtin_ctz(self->halved_by)] != 0
               ? 2
               : 1;
}
