// The options and settings that say how a model is loaded and computed.
#include <string.h>
#include <strings.h>

#include "formats/format.h"
#include "model/layout.h"
#include "models.h"

static const char *value_of(const char *setting, const char *name) {
    size_t length = strlen(name);
    return strncasecmp(setting, name, length) == 0 && setting[length] == '=' ? setting + length + 1
                                                                             : NULL;
}

static assay_status read_math(const char *value, bool *is_exact, assay_error *error) {
    *is_exact = strcasecmp(value, "exact") == 0;
    if (*is_exact || strcasecmp(value, "fast") == 0)
        return ASSAY_OK;
    return REFUSE(error, "math must be fast or exact, not '%s'", value);
}

static assay_status read_cache(const char *value, assay_cache *cache, assay_error *error) {
    assay_type type;
    bool is_type = format_find(value, &type);
    if (is_type && type == ASSAY_F16)
        *cache = ASSAY_CACHE_F16;
    else if (is_type && type == ASSAY_BF16)
        *cache = ASSAY_CACHE_BF16;
    else if (is_type && type == ASSAY_F32)
        *cache = ASSAY_CACHE_F32;
    else if (is_type && type == ASSAY_F8_E4M3)
        *cache = ASSAY_CACHE_F8_E4M3;
    else if (strcasecmp(value, "auto") == 0)
        *cache = ASSAY_CACHE_AUTO;
    else
        return REFUSE(error,
                      "kv must be auto, f16, bf16 or f32, or for many sequences f8_e4m3, not '%s'",
                      value);
    return ASSAY_OK;
}

static assay_status read_activations(const char *value, assay_activations *kind,
                                     assay_error *error) {
    static const char *const names[] = {"auto", "f8_e4m3", "float"};
    for (*kind = ASSAY_ACTIVATIONS_AUTO; *kind <= ASSAY_ACTIVATIONS_FLOAT; ++*kind)
        if (strcasecmp(value, names[*kind]) == 0)
            return ASSAY_OK;
    return REFUSE(error, "activations must be auto, f8_e4m3 or float, not '%s'", value);
}

static assay_status apply(model_setup *self, const char *setting, bool is_bench,
                          assay_error *error) {
    const char *value;
    if ((value = value_of(setting, "math")))
        return read_math(value, &self->sequence.exact_math, error);
    if ((value = value_of(setting, "activations")))
        return read_activations(value, &self->model.activations, error);
    if ((value = value_of(setting, "kv")))
        return read_cache(value, &self->sequence.cache, error);
    if (is_bench && (value = value_of(setting, "prefill")))
        return options_read_count("prefill", value, 1, 1 << 30, &self->prefill_tokens, error);
    if (is_bench && (value = value_of(setting, "decode")))
        return options_read_count("decode", value, 1, 1 << 30, &self->decode_tokens, error);
    if (is_bench && (value = value_of(setting, "sequences")))
        return options_read_count("sequences", value, 1, 4096, &self->sequences, error);
    return REFUSE(error, "a model has no setting '%s'; it has math=, activations= and kv=%s",
                  setting, is_bench ? ", prefill=, decode= and sequences=" : "");
}

assay_status model_setup_read(const options *options, bool is_bench, model_setup *self,
                              assay_error *error) {
    *self = (model_setup){*ASSAY_MODEL(.quantize = 0),
                          *ASSAY_SEQUENCE(.invariant = options->invariant), 512, 128};
    for (int i = 0; i < options->settings.count; i++)
        TRY(apply(self, options->settings.words[i], is_bench, error));
    uint64_t context = 0, chunk = 0;
    TRY(options_read_count("--context", options->context, 0, 1 << 30, &context, error));
    TRY(options_read_count("--chunk", options->chunk, 1, 8192, &chunk, error));
    self->sequence.context = (int64_t)context;
    self->sequence.chunk = (int64_t)chunk;
    if (!options->quantize)
        return ASSAY_OK;
    return error_context(error, layout_find_type(options->quantize, &self->model.quantize, error),
                         "--quantize");
}

int64_t model_setup_context(const model_setup *self, int64_t trained) {
    return self->sequence.context ? self->sequence.context : trained;
}

assay_engine_options model_setup_engine(const model_setup *self) {
    const assay_sequence_options *each = &self->sequence;
    return *ASSAY_ENGINE(.context = each->context, .sequences = (int64_t)self->sequences,
                         .chunk = each->chunk, .cache = each->cache, .exact_math = each->exact_math,
                         .invariant = each->invariant);
}
