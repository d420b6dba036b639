// From a layer's settings to the cases of its steps.
#include "harness/bench/layer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "ops/kv_store.h"

enum { TOKENS, CTX, HIDDEN, HEADS, KV_HEADS, HEAD_DIM, FFN };

// The sizes are those of Qwen3-0.6B.
const op op_layer = {
    .name = "layer",
    .axes = {{"tokens", 5},
             {"ctx"},
             {"hidden", 1024},
             {"heads", 16},
             {"kv_heads", 8},
             {"head_dim", 128},
             {"ffn", 3072}},
    .operands = {{"w", .types = any_weight}, {"kv", .types = any_cache}},
};

static assay_status complete(test_case *layer, assay_error *error) {
    if (layer->axes[CTX] == 0)
        layer->axes[CTX] = layer->axes[TOKENS];
    if (layer->axes[CTX] < layer->axes[TOKENS])
        return REFUSE(error, "ctx counts the new tokens, so it must be at least %" PRId64,
                      layer->axes[TOKENS]);
    if (layer->pattern_set)
        return REFUSE(error, "a layer takes no data=: most of its inputs come from its own steps");
    FOR_EACH (i, op_layer.operands)
        if (layer->operands[i].layout != LAYOUT_USUAL)
            return REFUSE(error, "a layer takes no %s.layout=", op_layer.operands[i].name);
    return ASSAY_OK;
}

assay_status layer_sweep(case_list *layers, const char *const *settings, int setting_count,
                         assay_error *error) {
    const char *all[CASE_MAX_SETTINGS + 1];
    int count = 0;
    bool names_weights = false;
    for (; count < setting_count && count < CASE_MAX_SETTINGS; count++) {
        all[count] = settings[count];
        names_weights |= strncmp(settings[count], "w=", 2) == 0;
    }
    if (!names_weights)
        all[count++] = "w=f32,bf16";
    int first = layers->count;
    TRY(case_list_sweep(layers, &op_layer, all, count, error));
    for (int i = first; i < layers->count; i++)
        TRY(complete(&layers->cases[i], error));
    return ASSAY_OK;
}

// The value of the layer's setting, or of a product of two, that is called `word`; else `word`.
static words look_up(const test_case *layer, const char *word) {
    static const struct {
        const char *name;
        int first, second;
    } products[] = {{"query_width", HEADS, HEAD_DIM},
                    {"key_width", KV_HEADS, HEAD_DIM},
                    {"queries", TOKENS, HEADS},
                    {"keys", TOKENS, KV_HEADS}};
    words value;
    snprintf(value.string, sizeof value.string, "%s", word);
    setting settings[CASE_MAX_SETTINGS];
    for (int i = 0, count = case_settings(layer, settings); i < count; i++)
        if (strcmp(settings[i].name, word) == 0)
            memcpy(value.string, settings[i].value, sizeof settings[i].value);
    for (int i = 0; i < COUNT_OF(products); i++)
        if (strcmp(products[i].name, word) == 0)
            snprintf(
                value.string, sizeof value.string, "%" PRId64,
                saturating_mul(layer->axes[products[i].first], layer->axes[products[i].second]));
    return value;
}

assay_status layer_step_case(const test_case *layer, int step, test_case *result,
                             assay_error *error) {
    *result = case_default(layer_steps[step].op);
    result->math = layer->math;
    result->invariant = layer->invariant;
    char name[32], value[32];
    int length;
    for (const char *rest = layer_steps[step].settings;
         sscanf(rest, " %31[^=]=%31s%n", name, value, &length) == 2; rest += length)
        TRY(error_context(error, case_set(result, name, look_up(layer, value).string, error),
                          "the layer's %s", layer_steps[step].label));
    return ASSAY_OK;
}

assay_status layer_add_cases(const test_case *layer, case_list *cases, assay_error *error) {
    for (int step = 0; step < LAYER_STEP_COUNT; step++) {
        test_case next;
        TRY(layer_step_case(layer, step, &next, error));
        bool is_known = false;
        for (int i = 0; i < cases->count && !is_known; i++)
            is_known = cases_are_equal(&cases->cases[i], &next);
        if (!is_known)
            TRY(case_list_add(cases, &next, error));
    }
    return ASSAY_OK;
}
