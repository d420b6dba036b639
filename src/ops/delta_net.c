#include "ops/delta_net.h"

#include <float.h>
#include <inttypes.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/lowering.h"
#include "ops/problem.h"
#include "ops/rows.h"

static assay_status validate_heads(const problem *problem, assay_error *error) {
    const int64_t *axes = problem->axes;
    int64_t heads = axes[DELTA_HEADS], key_dim = axes[DELTA_KEY_DIM];
    if (key_dim > DELTA_MOST_DIM || axes[DELTA_VALUE_DIM] > DELTA_MOST_DIM)
        return REFUSE(error, "the state is %" PRId64 " × %" PRId64 ", but neither may be above %d",
                      key_dim, axes[DELTA_VALUE_DIM], DELTA_MOST_DIM);
    int64_t key_heads = delta_key_heads(problem), values = heads * axes[DELTA_VALUE_DIM];
    if (axes[CONV_CHANNELS] > 1 << 30)
        return REFUSE(error, "qkv may have at most 2^30 channels");
    if (key_heads < 1 || 2 * key_heads * key_dim + values != axes[CONV_CHANNELS])
        return REFUSE(error,
                      "qkv has %" PRId64 " channels, which are not %" PRId64
                      " of v and whole heads of %" PRId64 " for both q and k",
                      axes[CONV_CHANNELS], values, key_dim);
    if (heads % key_heads)
        return REFUSE(error, "%" PRId64 " heads cannot share %" PRId64 " key heads evenly", heads,
                      key_heads);
    return ASSAY_OK;
}

static assay_status validate(const problem *problem, assay_error *error) {
    const view *views = problem->views;
    TRY(recurrent_validate(problem, error));
    TRY(validate_heads(problem, error));
    if (!views[CONV_WEIGHT].rank != !views[CONV_STATE].rank)
        return REFUSE(error, "conv_weight and conv_state go together");
    if (views[DELTA_NORM_WEIGHT].rank && !views[DELTA_GATE].rank)
        return REFUSE(error, "norm_weight needs a gate");
    return views[CONV_WEIGHT].rank ? conv_validate(problem, error) : ASSAY_OK;
}

// For each value of the state: its decay, its update, and its part in kᵀS and in qᵀS.
static double flops(const problem *problem) {
    return 7 * (double)view_count(&problem->views[DELTA_OUT]) *
           (double)problem->axes[DELTA_KEY_DIM];
}

static int64_t count_scans(const problem *problem) {
    return problem->axes[DELTA_HEADS];
}

static assay_status lower(lowering *self, assay_error *error) {
    const view *whole = self->whole->views;
    problem core = lowering_core(self);
    if (self->fusions & FUSION_CONV) {
        problem conv = lowering_part(self, &op_causal_conv);
        for (int i = RECURRENT_X; i <= CONV_STATE; i++)
            conv.views[i] = whole[i];
        conv.views[CONV_OUT] = core.views[DELTA_QKV] = lowering_temporary(self, &whole[DELTA_QKV]);
        TRY(lowering_add(self, conv, error));
    }
    if (!(self->fusions & FUSION_GATE))
        return lowering_add(self, core, error);
    problem norm = lowering_part(self, &op_gated_norm);
    norm.parameters[NORM_EPS] = self->whole->parameters[DELTA_NORM_EPS];
    norm.views[GATED_NORM_X] = core.views[DELTA_OUT] = lowering_temporary(self, &whole[DELTA_OUT]);
    norm.views[GATED_NORM_GATE] = whole[DELTA_GATE];
    norm.views[GATED_NORM_WEIGHT] = whole[DELTA_NORM_WEIGHT];
    norm.views[GATED_NORM_OUT] = whole[DELTA_OUT];
    TRY(lowering_add(self, core, error));
    return lowering_add(self, norm, error);
}

static assay_status complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    if (axes[DELTA_KEY_HEADS] == 0)
        axes[DELTA_KEY_HEADS] = axes[DELTA_HEADS];
    if (axes[CONV_CHANNELS] == 0)
        axes[CONV_CHANNELS] =
            saturating_add(saturating_mul(2 * axes[DELTA_KEY_HEADS], axes[DELTA_KEY_DIM]),
                           saturating_mul(axes[DELTA_HEADS], axes[DELTA_VALUE_DIM]));
    return op_causal_conv.complete_case(axes, parameters, present, error);
}

// As in a trained model, some heads forget in a row and others in hundreds.
static void shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    recurrent_shape_inputs(problem, pattern, seed, values);
    for (int64_t head = 0; head < problem->axes[DELTA_HEADS]; head++) {
        float size = 1 + random_uniform(random_at(~seed, (uint64_t)head));
        values[DELTA_DECAY_SCALE][head] = -ldexpf(size, 3 * (int)(head % 4) - 8);
    }
}

#define ONE_SLOT "ends=none read_slots=none write_slots=none "
#define FUSED "conv=f32 gate=f32 norm_weight=f32 "

static const char *const quick_cases[] = {
    "rows=3 sequences=2 key_heads=1 heads=2 key_dim=32 value_dim=32 " FUSED "row_slots=i32",
    "rows=75 sequences=2 heads=2 key_dim=32 value_dim=16",
    NULL,
};

static const char *const check_cases[] = {
    "rows=1,33 heads=3 key_dim=1,33 value_dim=5",
    "rows=1,8 heads=2 " ONE_SLOT FUSED,
    "rows=40 heads=2 key_dim=32 value_dim=48 invariant=1 " ONE_SLOT FUSED,
    "rows=5,70 key_heads=2 heads=6 key_dim=64 value_dim=64 tiled_heads=0,1 " FUSED,
    "rows=2 key_heads=1 heads=4,9 key_dim=16 " FUSED "taps=2",
    "rows=9 heads=1 key_dim=256 value_dim=256 " FUSED "norm_eps=0.25",
    "rows=32,200 heads=2",
    "rows=12 sequences=4 heads=2 key_dim=32 value_dim=32 ends=none write_slots=none gate=f32",
    "rows=400 sequences=37 heads=1 key_dim=32 value_dim=32 conv=f32",
    "rows=4,40 heads=2 key_dim=32 value_dim=32 qkv=bf16 conv=bf16 alpha=bf16 beta=f16 "
    "decay_scale=bf16 gate=bf16 norm_weight=bf16 out=bf16",
    "rows=4,40 heads=2 key_dim=32 value_dim=32 state.layout=transposed qkv.layout=unaligned "
    "alpha.layout=transposed out.layout=padded",
    NULL,
};

#define HEAD_GATE(field)                                                                           \
    OPERAND(assay_delta_net, field, RECURRENT_ROWS, DELTA_HEADS), .types = any_float
#define HEAD_WEIGHT(field)                                                                         \
    OPERAND(assay_delta_net, field, DELTA_HEADS), .types = any_float, .flags = OPERAND_WEIGHT
#define RESULT(field)                                                                              \
    OPERAND(assay_delta_net, field, RECURRENT_ROWS, DELTA_HEADS, DELTA_VALUE_DIM),                 \
        .types = any_float
#define IF_ASKED (OPERAND_OPTIONAL | OPERAND_UNUSUAL)

const op op_delta_net = {
    .name = "delta_net",
    .formula = "for each row: S = α S; S += β k (v − kᵀS); out = qᵀS / √key_dim",
    .struct_bytes = sizeof(assay_delta_net),
    .axes = {RECURRENT_AXES,
             {"channels", 0},
             {"taps", 4},
             {"history", 0},
             {"key_heads", 0},
             {"heads", 16},
             {"key_dim", 128},
             {"value_dim", 128}},
    .operands =
        {
            {OPERAND(assay_delta_net, qkv, RECURRENT_ROWS, CONV_CHANNELS), .types = any_float},
            RECURRENT_OPERANDS(assay_delta_net),
            {OPERAND(assay_delta_net, conv_weight, CONV_CHANNELS, CONV_TAPS), .types = any_float,
             .flags = IF_ASKED | OPERAND_WEIGHT, .setting = "conv", .fusion = FUSION_CONV},
            {OPERAND(assay_delta_net, conv_state, RECURRENT_SLOTS, CONV_HISTORY, CONV_CHANNELS),
             .types = any_float, .flags = IF_ASKED | STATE_FLAGS, .setting = "conv",
             .fusion = FUSION_CONV},
            {HEAD_GATE(alpha)},
            {HEAD_GATE(beta)},
            {HEAD_WEIGHT(decay_scale)},
            {HEAD_WEIGHT(decay_bias)},
            {OPERAND(assay_delta_net, state, RECURRENT_SLOTS, DELTA_HEADS, DELTA_KEY_DIM,
                     DELTA_VALUE_DIM),
             .types = only_f32, .flags = STATE_FLAGS},
            {RESULT(out), .flags = OPERAND_OUTPUT},
            {RESULT(gate), .flags = IF_ASKED, .fusion = FUSION_GATE},
            {OPERAND(assay_delta_net, norm_weight, DELTA_VALUE_DIM), .types = any_float,
             .flags = IF_ASKED | OPERAND_WEIGHT, .fusion = FUSION_GATE},
        },
    .parameters =
        {
            {PARAMETER(assay_delta_net, tiled_heads), .high = 1},
            {NORM_EPS_PARAMETER(assay_delta_net, norm_eps), .fusion = FUSION_GATE},
        },
    .same_bits_axis = AXIS_BIT(RECURRENT_ROWS),
    .skip_rows = recurrent_skip_rows,
    .may_clamp = true,
    .validate = validate,
    .lower = lower,
    .flops = flops,
    .bytes = recurrent_bytes,
    .count_scans = count_scans,
    .reference_scan = delta_reference_scan,
    .bound = delta_bound,
    .clamps = recurrent_clamps,
    .complete_case = complete_case,
    .shape_inputs = shape_inputs,
    .quick_cases = quick_cases,
    .check_cases = check_cases,
    .bench_cases =
        (const char *const[]){"rows=1 heads=16 " FUSED, "rows=512 heads=16 math=fast", NULL},
};
