// Gemma 4's experts, which work beside the feed-forward layer before them. Each of the two has a
// norm after it, and their sum has one more. The router has a norm of its own, and each expert a
// scale.
#include <math.h>

#include "model/layers/experts.h"

enum { NORM = OTHER_WEIGHTS, ROUTER_NORM, ROUTER, SCALES, OUTPUT_NORM, NORM_OF_SUM };
enum { ROUTED = OTHER_SCRATCH }; // [dim]

static void describe(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs) {
    (void)block;
    int64_t dim = config->dim;
    experts_describe(self, config,
                     (expert_names){.gate_up = "experts.gate_up_proj", .down = "experts.down_proj"},
                     needs);
    weight *weights = needs->weights;
    weights[NORM] = (weight){"pre_ffw_norm_2.weight", "pre_feedforward_layernorm_2.weight",
                             .columns = dim, .norms_input = true};
    weights[ROUTER_NORM] = (weight){"ffn_gate_inp.scale", "router.scale", .columns = dim,
                                    .norms_input = true, .divisor = sqrt((double)dim)};
    weights[ROUTER] = experts_router(self, config, "router.proj.weight");
    weights[SCALES] = (weight){"ffn_down_exps.scale", "router.per_expert_scale",
                               .columns = self->sizes[EXPERT_COUNT]};
    weights[OUTPUT_NORM] =
        (weight){"post_ffw_norm_2.weight", "post_feedforward_layernorm_2.weight", .columns = dim};
    weights[NORM_OF_SUM] =
        (weight){"post_ffw_norm.weight", "post_feedforward_layernorm.weight", .columns = dim};
    needs->scratch[ROUTED] = dim;
}

static void record(recorder *pass, const layer_call *call) {
    const assay_tensor *weights = call->weights;
    assay_tensor logits =
        experts_record_router(pass, call, weights[ROUTER_NORM], weights[ROUTER], (assay_tensor){0});
    assay_experts experts = experts_call(pass, call, weights[NORM], logits);
    experts.scales = weights[SCALES];
    experts.out = pass_rows(pass, call->scratch[ROUTED]);
    record_op(pass, "experts", &experts.op);
    assay_tensor branch = pass_rows(pass, pass->branch);
    record_op(pass, "norm and add",
              ASSAY_RMS_NORM(.x = experts.out, .weight = weights[OUTPUT_NORM],
                             .eps = (float)pass->config->norm_eps, .residual = branch,
                             .out = branch));
    record_norm_and_add(pass, weights[NORM_OF_SUM]);
}

const layer_kind side_experts_layer = {
    .sizes = {EXPERT_SIZES("num_experts", "top_k_experts", "moe_intermediate_size")},
    .describe = describe,
    .record = record,
};
