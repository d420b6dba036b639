// The options and settings that say how a model is loaded and computed.
#include <string.h>

#include "base/sizes.h"
#include "models.h"

static const char *value_of(const char *setting, const char *name) {
    size_t length = strlen(name);
    return strncmp(setting, name, length) == 0 && setting[length] == '=' ? setting + length + 1
                                                                         : NULL;
}

static assay_status choose(const char *name, const char *value, const char *usual,
                           const char *other, bool *is_other, assay_error *error) {
    *is_other = strcmp(value, other) == 0;
    if (*is_other || strcmp(value, usual) == 0)
        return ASSAY_OK;
    return REFUSE(error, "%s must be %s or %s, not '%s'", name, usual, other, value);
}

static assay_status apply(model_setup *self, const char *setting, bool is_bench,
                          assay_error *error) {
    const char *value;
    if ((value = value_of(setting, "math")))
        return choose("math", value, "fast", "exact", &self->sequence.exact_math, error);
    if ((value = value_of(setting, "kv")))
        return choose("kv", value, "f16", "f32", &self->sequence.f32_cache, error);
    if (is_bench && (value = value_of(setting, "prefill")))
        return options_read_count("prefill", value, 1, 1 << 30, &self->prefill_tokens, error);
    if (is_bench && (value = value_of(setting, "decode")))
        return options_read_count("decode", value, 1, 1 << 30, &self->decode_tokens, error);
    return REFUSE(error, "a model has no setting '%s'; it has math= and kv=%s", setting,
                  is_bench ? ", prefill= and decode=" : "");
}

assay_status model_setup_read(const options *options, model_setup *self, assay_error *error) {
    *self = (model_setup){*ASSAY_MODEL(.quantize = 0),
                          *ASSAY_SEQUENCE(.invariant = options->invariant), 512, 128};
    for (int i = 0; i < options->settings.count; i++)
        TRY(apply(self, options->settings.words[i], options->model != NULL, error));
    uint64_t context = 0, chunk = 0;
    TRY(options_read_count("--context", options->context, 1, 1 << 30, &context, error));
    TRY(options_read_count("--chunk", options->chunk, 1, 8192, &chunk, error));
    self->sequence.context = (int64_t)context;
    self->sequence.chunk = (int64_t)chunk;
    if (!options->quantize)
        return ASSAY_OK;
    bool is_q8_0;
    TRY(choose("--quantize", options->quantize, "q4_0", "q8_0", &is_q8_0, error));
    self->model.quantize = is_q8_0 ? ASSAY_Q8_0 : ASSAY_Q4_0;
    return ASSAY_OK;
}

// Attention's kernels are compiled for the capacity, so a few sizes serve every prompt.
void model_setup_fit(model_setup *self, int64_t tokens, int64_t trained) {
    if (self->sequence.context == 0)
        self->sequence.context = min_i64(round_up(tokens, 4096), trained);
}
