// The "quantization_config" of config.json. The tensors themselves say which matrices are FP8 and
// what shares a scale, so this only refuses what they could not show.
#include <string.h>

#include "model/config.h"

static const char *word_at(const json_t *object, const char *key) {
    const char *word = json_string_value(json_object_get(object, key));
    return word ? word : "";
}

static bool says(const json_t *object, const char *key, const char *word) {
    return strcmp(word_at(object, key), word) == 0;
}

static assay_status refuse(const char *what, const char *name, assay_error *error) {
    return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                "it says that the weights are %s%.60s; use the original model, one "
                "in FP8, or a GGUF file",
                what, name);
}

// Blocks of another size can be as many.
static assay_status check_block(const json_t *sizes, assay_error *error) {
    if (!json_is_array(sizes))
        return ASSAY_OK;
    double rows = json_number_value(json_array_get(sizes, 0));
    double columns = json_number_value(json_array_get(sizes, 1));
    if ((rows == 1 || rows == ASSAY_SCALE_BLOCK) && columns == ASSAY_SCALE_BLOCK)
        return ASSAY_OK;
    return FAIL(
        error, ASSAY_ERROR_UNSUPPORTED,
        "quantization_config gives a scale to blocks of %g × %g weights, and only 128 × 128 "
        "and 1 × 128 are supported",
        rows, columns);
}

static assay_status read_compressed_tensors(model_config *self, const json_t *json,
                                            assay_error *error) {
    if (json_object_size(json_object_get(json, "transform_config")))
        return refuse("stored with a transform", "", error);
    const char *name;
    json_t *group;
    json_object_foreach(json_object_get(json, "config_groups"), name, group) {
        const json_t *weights = json_object_get(group, "weights");
        if (!json_is_object(weights))
            continue;
        if (!says(weights, "type", "float") ||
            json_number_value(json_object_get(weights, "num_bits")) != 8)
            return refuse("not 8-bit floats, in the compressed-tensors group ", name, error);
        double group_size = json_number_value(json_object_get(weights, "group_size"));
        if (group_size > 0 && group_size != ASSAY_SCALE_BLOCK)
            return refuse("in groups of another size than 128, in ", name, error);
        TRY(check_block(json_object_get(weights, "block_structure"), error));
        self->keeps_activations |= !json_is_object(json_object_get(group, "input_activations"));
    }
    return ASSAY_OK;
}

// With no algorithm, only the cache is quantized.
assay_status config_read_modelopt(model_config *self, const json_t *json, assay_error *error) {
    const char *algorithm = word_at(json, "quant_algo");
    self->keeps_activations = strcmp(algorithm, "FP8_PB_WO") == 0;
    return !*algorithm || strncmp(algorithm, "FP8", 3) == 0
               ? ASSAY_OK
               : refuse("quantized by ModelOpt as ", algorithm, error);
}

assay_status config_read_quantization(model_config *self, const json_t *json, assay_error *error) {
    const char *key = "quant_method", *method = word_at(json, key);
    if (!json_is_object(json) || says(json, key, "mxfp4") || says(json, key, "fbgemm_fp8"))
        return ASSAY_OK;
    if (says(json, key, "fp8"))
        return check_block(json_object_get(json, "weight_block_size"), error);
    if (says(json, key, "compressed-tensors"))
        return read_compressed_tensors(self, json, error);
    const json_t *inner = json_object_get(json, "quantization");
    if (says(json, key, "modelopt") || (!*method && (inner || json_object_get(json, "quant_algo"))))
        return config_read_modelopt(self, inner ? inner : json, error);
    return refuse("quantized by ", *method ? method : "another library", error);
}
