// Puts the reader of config.json at the service of the Python tests. It reads an array of configs,
// and writes for each what Assay makes of it, or the error. For a null it writes the lists of keys.
#include <stdio.h>

#include "base/sizes.h"
#include "model/config.h"

static json_t *describe_keys(const key_lists *keys) {
    return json_pack("{ss? ss? ss? ss?}", "followed", keys->followed, "inert", keys->inert,
                     "only_off", keys->only_off, "only_one", keys->only_one);
}

static json_t *describe_all_keys(void) {
    json_t *all = json_pack("{so so}", "common", describe_keys(&common_json_keys), "rope",
                            describe_keys(&rope_json_keys));
    for (const architecture *const *next = architectures; *next; next++)
        json_object_set_new(all, (*next)->model_types[0], describe_keys(&(*next)->json_keys));
    return all;
}

static json_t *describe_rope(const rope_config *rope) {
    if (rope->scaling == ROPE_YARN)
        return json_pack("[fff]", rope->base, rope->factor, rope->original_context);
    const double values[] = {rope->base, rope->factor, rope->low_frequency_factor,
                             rope->high_frequency_factor, rope->original_context};
    int count =
        rope->scaling == ROPE_LLAMA3 ? COUNT_OF(values) : 1 + (rope->scaling == ROPE_LINEAR);
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_real(values[i]));
    return list;
}

// What differs between Gemma 4's blocks.
static json_t *describe_block(const model_config *config, int64_t block) {
    head_sizes sizes = config_heads(config, config->is_local[block]);
    const rope_config *rope = config->is_local[block] ? &config->local_rope : &config->rope;
    bool is_proportional = rope->scaling == ROPE_PROPORTIONAL;
    return json_pack(
        "{sI sI sI sI sf sf}", "kv_heads", (json_int_t)sizes.kv_heads, "head_dim",
        (json_int_t)sizes.head_dim, "cache_of", (json_int_t)config_cache_owner(config, block),
        "width", (json_int_t)feed_forward_width(&config->layers[1], config, block), "turning",
        is_proportional ? rope->turning_share : 1, "factor", is_proportional ? rope->factor : 1);
}

static json_t *describe(const json_t *json) {
    model_config config;
    assay_error error;
    if (config_from_json(json, &config, &error) != ASSAY_OK)
        return json_string(error.message);
    json_t *layers = json_array();
    for (int64_t i = 0; i < config.blocks; i++)
        json_array_append_new(
            layers,
            json_pack("{si so}", "window", config.is_local[i] ? (int)config.window : 0, "rope",
                      describe_rope(config.is_local[i] ? &config.local_rope : &config.rope)));
    for (int64_t i = 0; i < config.blocks && config.layers[0].norms_values; i++)
        json_object_update_new(json_array_get(layers, (size_t)i), describe_block(&config, i));
    json_t *answer = json_pack("{so sb sb sf sf}", "layers", layers, "tied", config.ties_output,
                               "gelu", config.activation == ASSAY_ACTIVATION_GELU, "scale",
                               config.attention_scale, "softcap", config.logit_softcap);
    for (const config_field *field = config_fields; field->keys.json; field++) {
        const void *value = (const char *)&config + field->offset;
        if (value != &config.rope.base)
            json_object_set_new(answer, field->keys.json,
                                field->is_real ? json_real(*(const double *)value)
                                               : json_integer(*(const int64_t *)value));
    }
    for (int row = 0; row < config_count_layers(&config); row++) {
        const layer *listed = &config.layers[row];
        for (int i = 0; i < MOST_SIZES && listed->kind->sizes[i].json; i++)
            json_object_set_new(answer, listed->kind->sizes[i].json,
                                json_integer(listed->sizes[i]));
    }
    return answer;
}

int main(void) {
    json_t *requests = json_loadf(stdin, JSON_DECODE_INT_AS_REAL, NULL), *answers = json_array();
    for (size_t i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);
        json_array_append_new(answers,
                              json_is_null(request) ? describe_all_keys() : describe(request));
    }
    bool done = requests && json_dumpf(answers, stdout, JSON_COMPACT) == 0;
    json_decref(requests);
    json_decref(answers);
    return done ? 0 : 2;
}
