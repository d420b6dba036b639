#include "engine/sampling.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "model/model.h"

enum { ONLY_IN_PROMPT = -1 };

assay_sampling sampling_of(const assay_generation *generation) {
    return (assay_sampling){.temperature = generation->temperature,
                            .top_k = generation->top_k,
                            .top_p = generation->top_p,
                            .min_p = generation->min_p,
                            .repetition_penalty = generation->repetition_penalty,
                            .presence_penalty = generation->presence_penalty,
                            .frequency_penalty = generation->frequency_penalty};
}

bool sampling_equals(assay_sampling first, assay_sampling second) {
    return first.temperature == second.temperature && first.top_k == second.top_k &&
           first.top_p == second.top_p && first.min_p == second.min_p &&
           first.repetition_penalty == second.repetition_penalty &&
           first.presence_penalty == second.presence_penalty &&
           first.frequency_penalty == second.frequency_penalty;
}

float sampling_uniform_after(uint64_t seed, int64_t position) {
    return random_uniform(random_at(seed, (uint64_t)position));
}

bool sampling_has_penalty(assay_sampling settings) {
    return (settings.repetition_penalty != 0 && settings.repetition_penalty != 1) ||
           settings.presence_penalty != 0 || settings.frequency_penalty != 0;
}

assay_status sampling_check(assay_sampling settings, assay_error *error) {
    const struct {
        const char *name;
        double value, low, high;
    } ranges[] = {
        {"temperature", settings.temperature, 0, FLT_MAX},
        {"top_k", (double)settings.top_k, 0, 1 << 24},
        {"top_p", settings.top_p, 0, 1},
        {"min_p", settings.min_p, 0, 1},
        {"repetition_penalty", settings.repetition_penalty, 0.01F, 100},
        {"presence_penalty", settings.presence_penalty, -100, 100},
        {"frequency_penalty", settings.frequency_penalty, -100, 100},
    };
    for (int i = 0; i < COUNT_OF(ranges); i++) {
        double value = ranges[i].value;
        if (value != 0 && !(value >= ranges[i].low && value <= ranges[i].high))
            return REFUSE(error, "%s is %g, and must be from %g to %g", ranges[i].name, value,
                          ranges[i].low, ranges[i].high);
    }
    return ASSAY_OK;
}

static assay_status make_tensor(const assay_model *model, assay_type type, int64_t rows,
                                assay_tensor *result, assay_error *error) {
    int64_t vocab = model->config.vocab;
    if (!result->buffer)
        *result = ASSAY_TENSOR(
            assay_buffer_new(model->device, assay_type_bytes(type, (size_t)(rows * vocab)), error),
            type, rows, vocab);
    return result->buffer ? ASSAY_OK : error->status;
}

assay_status sampler_count_prompt(sampler *self, const assay_model *model, int64_t rows,
                                  const int32_t *prompt, size_t count, assay_error *error) {
    if (!sampling_has_penalty(self->settings))
        return ASSAY_OK;
    error = error ? error : &(assay_error){0};
    size_t bytes = (size_t)model->config.vocab * sizeof *self->host_counts;
    if (!self->host_counts && !(self->host_counts = malloc(bytes)))
        return FAIL_NO_MEMORY(error);
    TRY(make_tensor(model, ASSAY_I32, 1, &self->counts, error));
    TRY(make_tensor(model, ASSAY_F32, rows, &self->penalized, error));
    memset(self->host_counts, 0, bytes);
    for (size_t i = 0; i < count; i++)
        self->host_counts[prompt[i]] = ONLY_IN_PROMPT;
    return assay_buffer_write(self->counts.buffer, 0, self->host_counts, bytes, error);
}

assay_status sampler_count_drawn(sampler *self, int32_t token, assay_error *error) {
    if (!sampling_has_penalty(self->settings))
        return ASSAY_OK;
    int32_t *count = &self->host_counts[token];
    *count = *count == ONLY_IN_PROMPT ? 1 : *count + 1;
    return assay_buffer_write(self->counts.buffer, (size_t)token * sizeof *count, count,
                              sizeof *count, error);
}

void sampler_free(sampler *self) {
    free(self->host_counts);
    assay_buffer_free(self->counts.buffer);
    assay_buffer_free(self->penalized.buffer);
}

void sampler_record(const sampler *self, const recorder *pass, assay_tensor logits,
                    assay_tensor recent, assay_tensor uniforms, assay_tensor drawn) {
    const assay_sampling *settings = &self->settings;
    if (sampling_has_penalty(self->settings)) {
        assay_tensor out = pass_rows(pass, self->penalized);
        record_op(pass, "penalties",
                  ASSAY_PENALIZE(.logits = logits, .counts = self->counts, .recent = recent,
                                 .out = out, .repetition = settings->repetition_penalty,
                                 .presence = settings->presence_penalty,
                                 .frequency = settings->frequency_penalty));
        logits = out;
    }
    record_op(pass, "sample",
              ASSAY_SAMPLE(.logits = logits, .uniform = uniforms, .token = drawn,
                           .temperature = settings->temperature, .top_k = settings->top_k,
                           .top_p = settings->top_p, .min_p = settings->min_p));
}
