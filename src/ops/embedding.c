#include "ops/embedding.h"

#include <float.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/problem.h"

static double flops(const problem *problem) {
    return (double)view_count(&problem->views[EMBEDDING_OUT]);
}

static double bytes(const problem *problem) {
    double share = (double)problem->axes[EMBEDDING_ROWS] / (double)problem->axes[EMBEDDING_VOCAB];
    return (share < 1 ? share : 1) * operand_bytes(problem, EMBEDDING_TABLE) +
           operand_bytes(problem, EMBEDDING_IDS) + operand_bytes(problem, EMBEDDING_OUT);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    (void)output;
    int64_t dim = problem->axes[EMBEDDING_DIM];
    const float *chosen = inputs[EMBEDDING_TABLE] + (int64_t)inputs[EMBEDDING_IDS][row] * dim;
    for (int64_t i = 0; i < dim; i++)
        results[i] = (expected){chosen[i] * problem->parameters[EMBEDDING_SCALE]};
}

static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem, (void)declared;
    return (error_bound){.worst = {.value = 5 * F32_ROUNDOFF}}; // wq8's decoding, and the scale
}

// The first two rows take the ends of the table. Ids stop where floats would skip some.
static void choose_ids(const problem *problem, pattern pattern, uint64_t seed,
                       float *const values[OP_MAX_OPERANDS]) {
    (void)pattern;
    uint64_t vocab = (uint64_t)min_i64(problem->axes[EMBEDDING_VOCAB], 1 << 24);
    for (int64_t row = 0; row < problem->axes[EMBEDDING_ROWS]; row++)
        values[EMBEDDING_IDS][row] = (float)(row == 0   ? vocab - 1
                                             : row == 1 ? 0
                                                        : random_at(seed, (uint64_t)row) % vocab);
}

const op op_embedding = {
    .name = "embedding",
    .formula = "out[row] = table[ids[row]] × scale",
    .struct_bytes = sizeof(assay_embedding),
    .axes = {{"rows", 512}, {"vocab", 8192}, {"dim", 1024}},
    .operands =
        {
            {OPERAND(assay_embedding, table, EMBEDDING_VOCAB, EMBEDDING_DIM), .types = any_weight,
             .flags = OPERAND_WEIGHT | OPERAND_PACKABLE},
            {OPERAND(assay_embedding, ids, EMBEDDING_ROWS), .types = only_i32,
             .indexes = AXIS_BIT(EMBEDDING_VOCAB)},
            {OPERAND(assay_embedding, out, EMBEDDING_ROWS, EMBEDDING_DIM), .types = any_float,
             .flags = OPERAND_OUTPUT},
        },
    .parameters = {{PARAMETER(assay_embedding, scale), .zero_means = 1, .low = -FLT_MAX,
                    .high = FLT_MAX}},
    .may_clamp = true,
    .flops = flops,
    .bytes = bytes,
    .reference = reference,
    .bound = bound,
    .shape_inputs = choose_ids,
    .quick_cases =
        (const char *const[]){"rows=5 vocab=70 dim=96 table=f32,bf16,q4_0,wq8 scale=1.5", NULL},
    .check_cases =
        (const char *const[]){
            "rows=1,33 vocab=1,129 dim=1,33",
            "rows=9 vocab=96 dim=160 table=f16,q4_0,q8_0,wq8 table.layout=packed,plain,transposed",
            "rows=9 vocab=40 dim=512 table=q4_1,q5_0,q5_1,q4_k,q5_k,q6_k",
            "rows=9 vocab=40 dim=512 table=mxfp4,iq4_nl,iq4_xs,q2_k,q3_k",
            "rows=9 vocab=50 dim=1152 table=q8_0 out=f16,bf16 out.layout=padded,unaligned",
            "rows=3 vocab=16 dim=5376 table=bf16,q4_0",
            "rows=70000 vocab=70000 dim=8",
            NULL,
        },
    .bench_cases = (const char *const[]){"rows=512 vocab=8192 dim=1024 table=q8_0", NULL},
};
