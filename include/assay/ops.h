// The ops. Each is a struct that begins with an assay_op, and a macro that fills in that header:
//
//     assay_batch_add(batch, ASSAY_MATMUL(.x = x, .w = w, .out = y, .op.math = ASSAY_MATH_FAST));
//
// C++ and foreign callers zero the struct, then set `op.size` and `op.kind` themselves. The structs
// only grow at the end, and a zero field means its default. A tensor may leave out leading axes,
// which then have size 1. `assay list OP` prints the types that each operand takes.
#ifndef ASSAY_OPS_H
#define ASSAY_OPS_H

#include <assay/assay.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum assay_op_kind {
    ASSAY_OP_MATMUL = 1,
    ASSAY_OP_RMS_NORM = 2,
    ASSAY_OP_LAYER_NORM = 3,
    ASSAY_OP_ADD = 4,
    ASSAY_OP_COPY = 5,
} assay_op_kind;

typedef enum assay_math {
    ASSAY_MATH_EXACT = 0, // products are exact or float32, and sums are float32
    ASSAY_MATH_FAST = 1,  // activations and decoded weights may first be rounded to 16 or 8 bits
} assay_math;

struct assay_op {
    uint32_t size; // of the whole struct that this begins
    assay_op_kind kind;
    assay_math math;
    bool invariant;      // a row gets the same bits among any number of rows, not only up to 8
    const char *variant; // a name from `assay list`; NULL: the library chooses
    const char *label;   // names this op in error messages
};

#define ASSAY_OP_(type, kind_, ...)                                                                \
    (&(type){.op.size = sizeof(type), .op.kind = (kind_), __VA_ARGS__}.op)

// out = softcap(x · wᵀ + bias). Transpose an operand with assay_transpose.
typedef struct assay_matmul {
    assay_op op;
    assay_tensor x;    // [batch, m, k]; a batch of 1 is broadcast
    assay_tensor w;    // [batch, n, k]; likewise
    assay_tensor bias; // [n], optional
    assay_tensor out;  // [batch, m, n]
    float softcap;     // c in c × tanh(sum / c); 0: off
} assay_matmul;
#define ASSAY_MATMUL(...) ASSAY_OP_(assay_matmul, ASSAY_OP_MATMUL, __VA_ARGS__)

// out = x / sqrt(mean(x²) + eps) × weight, along each row.
typedef struct assay_rms_norm {
    assay_op op;
    assay_tensor x;      // [batch, rows, dim]
    assay_tensor weight; // [dim], optional
    assay_tensor out;    // [batch, rows, dim]; may be x
    float eps;           // 0: 1e-6
} assay_rms_norm;
#define ASSAY_RMS_NORM(...) ASSAY_OP_(assay_rms_norm, ASSAY_OP_RMS_NORM, __VA_ARGS__)

// out = (x − mean(x)) / sqrt(variance(x) + eps) × weight + bias, along each row.
typedef struct assay_layer_norm {
    assay_op op;
    assay_tensor x;      // [batch, rows, dim]
    assay_tensor weight; // [dim], optional
    assay_tensor bias;   // [dim], optional
    assay_tensor out;    // [batch, rows, dim]; may be x
    float eps;           // 0: 1e-5
} assay_layer_norm;
#define ASSAY_LAYER_NORM(...) ASSAY_OP_(assay_layer_norm, ASSAY_OP_LAYER_NORM, __VA_ARGS__)

// out = (a + b) × scale.
typedef struct assay_add {
    assay_op op;
    assay_tensor a;   // [batch, rows, dim]
    assay_tensor b;   // [batch, rows, dim]; a batch or rows of 1 is broadcast
    assay_tensor out; // [batch, rows, dim]; may be a or b
    float scale;      // 0: 1
} assay_add;
#define ASSAY_ADD(...) ASSAY_OP_(assay_add, ASSAY_OP_ADD, __VA_ARGS__)

// out = x, rounded to the nearest value of out's type, ties to even.
typedef struct assay_copy {
    assay_op op;
    assay_tensor x;   // [batch, rows, dim], quantized or not; a batch or rows of 1 is broadcast
    assay_tensor out; // [batch, rows, dim]
} assay_copy;
#define ASSAY_COPY(...) ASSAY_OP_(assay_copy, ASSAY_OP_COPY, __VA_ARGS__)

#ifdef __cplusplus
}
#endif

#endif
