#include "model/load/sampling_defaults.h"

#include <math.h>

#include "base/sizes.h"

enum { MOST_TOP_K = 1 << 24 }; // of assay_sample

#define TOP_K_KEYS KEYS("top_k", "top_k")

static const struct field {
    setting_keys keys;
    size_t offset;
    double low, high;
    bool needs_sampling; // transformers applies penalties to a greedy text too
} fields[] = {
    {{"temp", "temperature"},
     offsetof(assay_sampling, temperature),
     .high = 100,
     .needs_sampling = true},
    {{"top_p", "top_p"}, offsetof(assay_sampling, top_p), .high = 1, .needs_sampling = true},
    {{"min_p", "min_p"}, offsetof(assay_sampling, min_p), .high = 1, .needs_sampling = true},
    {{"penalty_repeat", "repetition_penalty"},
     offsetof(assay_sampling, repetition_penalty),
     .high = 100},
    {{"penalty_present", "presence_penalty"},
     offsetof(assay_sampling, presence_penalty),
     .low = -100,
     .high = 100},
    {{"penalty_freq", "frequency_penalty"},
     offsetof(assay_sampling, frequency_penalty),
     .low = -100,
     .high = 100},
};

// Unlike the model's other settings, these may be below 0.
static assay_status read_number(const settings *from, setting_keys keys, double low, double high,
                                double *value, assay_error *error) {
    if (!settings_has(from, keys))
        return ASSAY_OK;
    words key = settings_key(from, keys);
    const json_t *json = json_object_get(from->json, key.string);
    *value = json_is_number(json) ? json_number_value(json) : NAN;
    if (from->gguf)
        TRY(gguf_get_number(from->gguf, key.string, value, error));
    return *value >= low && *value <= high
               ? ASSAY_OK
               : FAIL(error, ASSAY_ERROR_FILE, "%s must be a number from %g to %g", key.string, low,
                      high);
}

// GGUF has no do_sample: a file that says how to sample means that it is done.
static assay_status read_whether_it_samples(const settings *from, bool *samples,
                                            assay_error *error) {
    *samples = from->gguf && settings_has(from, TOP_K_KEYS);
    for (int i = 0; i < COUNT_OF(fields) && from->gguf; i++)
        *samples = *samples || (fields[i].needs_sampling && settings_has(from, fields[i].keys));
    return settings_flag(from, KEYS(NULL, "do_sample"), samples, error);
}

assay_status sampling_defaults_read(const settings *from, assay_sampling *result,
                                    assay_error *error) {
    bool samples;
    TRY(read_whether_it_samples(from, &samples, error));
    *result = (assay_sampling){.temperature = samples ? 1 : 0};
    for (int i = 0; i < COUNT_OF(fields); i++) {
        float *field = (void *)((char *)result + fields[i].offset);
        double value = *field;
        if (samples || !fields[i].needs_sampling)
            TRY(read_number(from, fields[i].keys, fields[i].low, fields[i].high, &value, error));
        *field = (float)value;
    }
    double top_k = 50; // as in transformers, from whose settings GGUF's are converted
    if (result->temperature == 0)
        return ASSAY_OK;
    TRY(read_number(from, TOP_K_KEYS, -1, 0x1p30, &top_k, error));
    result->top_k = top_k > 0 && top_k <= MOST_TOP_K ? (int64_t)top_k : 0;
    return ASSAY_OK;
}

void sampling_defaults_write(const assay_sampling *self, gguf_header *out) {
    for (int i = 0; i < COUNT_OF(fields); i++) {
        const float *field = (const void *)((const char *)self + fields[i].offset);
        words key = {""};
        string_append(key.string, sizeof key.string, "general.sampling.%s", fields[i].keys.gguf);
        if (*field != 0 && (self->temperature > 0 || !fields[i].needs_sampling))
            gguf_add_number(out, key.string, *field);
    }
    if (self->temperature > 0)
        gguf_add_integer(out, "general.sampling.top_k", self->top_k);
}
