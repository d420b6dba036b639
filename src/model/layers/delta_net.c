// One product gives q, k and v, the gate of the output, and each head's β and α. One op does all
// that comes between that and the product of the output. Its state is a matrix for each head, and
// the last rows that the convolution has seen.
#include "model/layers/delta_net.h"

#include <inttypes.h>
#include <math.h>

#include "model/recorder.h"

enum { NORM, QKV, GATE, BETA, ALPHA, CONV, DECAY_SCALE, DECAY_BIAS, HEAD_NORM, OUTPUT };
enum { HEAD_STATES, CONV_STATE };
enum {
    PROJECTED, // the rows of QKV, GATE, BETA and ALPHA
    MIXED,     // [heads × value_dim]
};

assay_status delta_net_check_sizes(const layer *self, const settings *from, assay_error *error) {
    const int64_t *sizes = self->sizes;
    const setting_keys *keys = self->kind->sizes;
    if (sizes[DELTA_NET_HEADS] % sizes[DELTA_NET_KEY_HEADS])
        return FAIL(error, ASSAY_ERROR_FILE, "%s is no multiple of %s",
                    settings_key(from, keys[DELTA_NET_HEADS]).string,
                    settings_key(from, keys[DELTA_NET_KEY_HEADS]).string);
    if (sizes[DELTA_NET_TAPS] < 2 || sizes[DELTA_NET_TAPS] > ASSAY_MOST_TAPS)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s is %" PRId64 ", and must be from 2 to %d",
                    settings_key(from, keys[DELTA_NET_TAPS]).string, sizes[DELTA_NET_TAPS],
                    ASSAY_MOST_TAPS);
    if (max_i64(sizes[DELTA_NET_KEY_DIM], sizes[DELTA_NET_VALUE_DIM]) > ASSAY_MOST_DELTA_DIM)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "its linear attention has heads of %" PRId64 " × %" PRId64
                    ", and neither may be above %d",
                    sizes[DELTA_NET_KEY_DIM], sizes[DELTA_NET_VALUE_DIM], ASSAY_MOST_DELTA_DIM);
    return ASSAY_OK;
}

static int64_t count_keys(const layer *self) {
    return self->sizes[DELTA_NET_KEY_HEADS] * self->sizes[DELTA_NET_KEY_DIM];
}

static int64_t count_values(const layer *self) {
    return self->sizes[DELTA_NET_HEADS] * self->sizes[DELTA_NET_VALUE_DIM];
}

// Heads of `size` rows or values each, from `first` on.
static shared_heads heads_from(const layer *self, int64_t first, int64_t size) {
    return (shared_heads){.first = first,
                          .size = size,
                          .count = self->sizes[DELTA_NET_HEADS],
                          .key_heads = self->sizes[DELTA_NET_KEY_HEADS]};
}

static float minus_exp(float logarithm) {
    return -expf(logarithm);
}

static float as_it_is(float weight) {
    return weight;
}

static void describe(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs) {
    (void)block;
    int64_t dim = config->dim, heads = self->sizes[DELTA_NET_HEADS],
            taps = self->sizes[DELTA_NET_TAPS];
    int64_t value_dim = self->sizes[DELTA_NET_VALUE_DIM];
    int64_t first_v = 2 * count_keys(self), values = count_values(self),
            channels = first_v + values;
    weight *weights = needs->weights;
    weights[NORM] =
        (weight){"attn_norm.weight", "input_layernorm.weight", .columns = dim, .norms_input = true};
    weights[QKV] = (weight){"attn_qkv.weight",
                            "linear_attn.in_proj_qkv.weight",
                            .rows = channels,
                            .columns = dim,
                            .gguf_with_next = "attn_qkv_gate.weight",
                            .heads = heads_from(self, first_v, value_dim)};
    weights[GATE] = (weight){"attn_gate.weight", "linear_attn.in_proj_z.weight",
                             .rows = values,     .columns = dim,
                             .join = JOIN_BELOW, .heads = heads_from(self, 0, value_dim)};
    weights[BETA] = (weight){"ssm_beta.weight",
                             "linear_attn.in_proj_b.weight",
                             .rows = heads,
                             .columns = dim,
                             .join = JOIN_BELOW,
                             .gguf_with_next = "ssm_beta_alpha.weight",
                             .heads = heads_from(self, 0, 1)};
    weights[ALPHA] =
        (weight){"ssm_alpha.weight", "linear_attn.in_proj_a.weight", .rows = heads, .columns = dim,
                 .join = JOIN_BELOW, .heads = heads_from(self, 0, 1)};
    weights[CONV] =
        (weight){"ssm_conv1d.weight", "linear_attn.conv1d.weight", .columns = channels * taps,
                 .taps = taps, .heads = heads_from(self, first_v * taps, value_dim * taps)};
    weights[DECAY_SCALE] = (weight){"ssm_a", "linear_attn.A_log", .columns = heads,
                                    .from_folder = minus_exp, .heads = heads_from(self, 0, 1)};
    weights[DECAY_BIAS] = (weight){"ssm_dt.bias", "linear_attn.dt_bias", .columns = heads,
                                   .heads = heads_from(self, 0, 1)};
    weights[HEAD_NORM] = (weight){"ssm_norm.weight", "linear_attn.norm.weight",
                                  .columns = value_dim, .from_folder = as_it_is};
    weights[OUTPUT] = (weight){"ssm_out.weight", "linear_attn.out_proj.weight", .rows = dim,
                               .columns = values, .heads = heads_from(self, 0, value_dim)};
    weights[OUTPUT].heads.are_columns = true;

    needs->recurrent[HEAD_STATES] =
        (recurrent_shape){"states", {heads, self->sizes[DELTA_NET_KEY_DIM], value_dim}};
    needs->recurrent[CONV_STATE] = (recurrent_shape){"convolved rows", {taps - 1, channels}};
    needs->scratch[PROJECTED] = round_up(channels + values + 2 * heads, 4); // whole vectors
    needs->scratch[MIXED] = values;
}

// One product for each matrix that has not joined the one before it.
static void project(const recorder *pass, const layer_call *call) {
    int64_t column = 0;
    for (int i = QKV; i <= ALPHA; i++) {
        assay_tensor w = call->weights[i];
        if (w.buffer)
            record_projection(
                pass, "delta input", call->weights[NORM],
                ASSAY_MATMUL(.w = w, .out = pass_columns(pass, call->scratch[PROJECTED], column,
                                                         w.shape[0])));
        column += w.shape[0];
    }
}

static void record(recorder *pass, const layer_call *call) {
    const assay_tensor *weights = call->weights, projected = call->scratch[PROJECTED];
    const int64_t *sizes = call->layer->sizes;
    int64_t heads = sizes[DELTA_NET_HEADS], value_dim = sizes[DELTA_NET_VALUE_DIM];
    int64_t values = count_values(call->layer), channels = 2 * count_keys(call->layer) + values;
    assay_tensor gate = pass_heads(pass, projected, 0, heads, value_dim);
    gate.offset = (size_t)channels * sizeof(float);

    project(pass, call);
    record_op(
        pass, "delta net",
        ASSAY_DELTA_NET(.qkv = pass_columns(pass, projected, 0, channels), .gate = gate,
                        .beta = pass_columns(pass, projected, channels + values, heads),
                        .alpha = pass_columns(pass, projected, channels + values + heads, heads),
                        .conv_weight = ASSAY_TENSOR(weights[CONV].buffer, ASSAY_F32, channels,
                                                    sizes[DELTA_NET_TAPS]),
                        .decay_scale = weights[DECAY_SCALE], .decay_bias = weights[DECAY_BIAS],
                        .norm_weight = weights[HEAD_NORM],
                        .norm_eps = (float)pass->config->norm_eps, .ends = pass->ends,
                        .read_slots = pass->read_slots, .write_slots = pass->write_slots,
                        .row_slots = pass->row_slots, .state = call->state->recurrent[HEAD_STATES],
                        .conv_state = call->state->recurrent[CONV_STATE],
                        .out = pass_heads(pass, call->scratch[MIXED], 0, heads, value_dim),
                        .tiled_heads = pass->config->tiles_heads));
    assay_tensor mixed = record_narrowing(pass, call->scratch[MIXED]);
    record_branch(pass, "delta output", mixed, weights[OUTPUT], (assay_tensor){0},
                  (assay_tensor){0});
}

const layer_kind delta_net_layer = {
    .sizes = {[DELTA_NET_TAPS] = {"ssm.conv_kernel", "linear_conv_kernel_dim"},
              [DELTA_NET_KEY_DIM] = {"ssm.state_size", "linear_key_head_dim"},
              [DELTA_NET_KEY_HEADS] = {"ssm.group_count", "linear_num_key_heads"},
              [DELTA_NET_HEADS] = {"ssm.time_step_rank", "linear_num_value_heads"}},
    .describe = describe,
    .record = record,
};
