// Checking a model's passes against the plain variants with math=exact.
//
// Those would take minutes over a whole prompt of a large model. But a row depends on the others
// only through the cache, so one row can be computed again by itself, on the cache that the tested
// passes left. It must give the keys and values that they stored in every layer, and for the last
// row their logits. Going backwards, no row meets what the check itself has stored.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "bench/model_runner.h"
#include "model/sequence.h"

typedef struct model_judge {
    assay_sequence plain; // shares the tested sequence's memory, but has passes of its own
    const model_config *config;
    verdict *verdict;
    double bound;
    float *tested, *expected; // each [layers, 2, kv_heads × head_dim], then [vocab]
    void *stored;             // one row of a cache
} model_judge;

// Of the RMS error, as a share of the RMS value. A layer has four products in a row. With
// math=fast each may move its input by 2^-8, whether by rounding to bf16 or to 127 steps, and such
// errors add up as a random walk. With math=exact an f16 cache can still round the other way.
// The 2 leaves room for layers that amplify.
static double error_bound_of(const assay_sequence *tested) {
    double roundoff = tested->options.exact_math ? 0x1p-11 : 0x1p-8;
    return 2 * roundoff * sqrt(4 * (double)(tested->model->config.layers + 1));
}

static int64_t row_values(const model_judge *self) {
    return self->config->kv_heads * self->config->head_dim;
}

static float *logits_in(const model_judge *self, float *values) {
    return values + 2 * self->config->layers * row_values(self);
}

static assay_status read_cached(const model_judge *self, int64_t position, float *values,
                                assay_error *error) {
    size_t count = (size_t)row_values(self);
    for (int64_t i = 0; i < 2 * self->config->layers; i++, values += count) {
        const layer_cache *layer = &self->plain.caches[i / 2];
        const assay_tensor *cache = i % 2 ? &layer->values : &layer->keys;
        size_t bytes = assay_type_bytes(cache->type, count);
        TRY(assay_buffer_read(cache->buffer, (size_t)(position % cache->shape[0]) * bytes,
                              self->stored, bytes, error));
        TRY(assay_dequantize(cache->type, self->stored, count, values, error));
    }
    return ASSAY_OK;
}

static double root_mean_square(const float *values, const float *less, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += pow((double)values[i] - (less ? less[i] : 0), 2);
    return sqrt(sum / (double)count);
}

// `first` is an index into both `tested` and `expected`.
static void compare(model_judge *self, int64_t first, int64_t count, const char *subject,
                    int64_t position) {
    const float *tested = self->tested + first, *expected = self->expected + first;
    double size = root_mean_square(expected, NULL, count);
    double share = root_mean_square(tested, expected, count) / fmax(size, 1e-30);
    self->verdict->worst_share = fmax(self->verdict->worst_share, share / self->bound);
    if (!isfinite(share))
        verdict_fail(self->verdict, FAULT_NOT_FINITE, "%s at position %" PRId64 " are not finite",
                     subject, position);
    else if (share > self->bound)
        verdict_fail(self->verdict, FAULT_WRONG,
                     "%s at position %" PRId64
                     " differ from the plain variants' by %.2g of their size; the bound is %.2g",
                     subject, position, share, self->bound);
}

static void compare_logits(model_judge *self, int64_t position) {
    const float *tested = logits_in(self, self->tested),
                *expected = logits_in(self, self->expected);
    verdict *verdict = self->verdict;
    int64_t vocab = self->config->vocab;
    compare(self, tested - self->tested, vocab, "the logits", position);
    for (int64_t i = 0; i < vocab; i++) {
        double difference = fabs((double)tested[i] - expected[i]);
        verdict->worst_error = fmax(verdict->worst_error, difference);
        verdict->mean_error += difference / (double)vocab;
    }
    if (root_mean_square(expected, NULL, vocab) == 0)
        verdict_fail(verdict, FAULT_UNCHECKABLE, "the logits are all 0, so anything would pass");
}

// `slack` is how far below the best the drawn token's logit may be.
static void judge_draw(model_judge *self, const float *logits, double slack, int32_t drawn,
                       int64_t position) {
    for (int64_t i = 0; i < self->config->vocab; i++) {
        if (logits[i] > logits[drawn] + slack) {
            verdict_fail(self->verdict, FAULT_WRONG,
                         "token %" PRId32 " was drawn after position %" PRId64
                         ", but token %" PRId64 " has a logit %.3g higher",
                         drawn, position, i, (double)logits[i] - logits[drawn]);
            return;
        }
    }
}

static assay_status judge_row(model_judge *self, int64_t position, assay_error *error) {
    int32_t token = self->plain.tokens[position];
    TRY(read_cached(self, position, self->tested, error));
    self->plain.length = position;
    TRY(assay_sequence_feed(&self->plain, &token, 1, logits_in(self, self->expected), 1, error));
    TRY(read_cached(self, position, self->expected, error));
    for (int64_t i = 0; i < 2 * self->config->layers; i++) {
        words subject = {""};
        string_append(subject.string, sizeof subject.string, "the %s of layer %" PRId64,
                      i % 2 ? "values" : "keys", i / 2);
        compare(self, i * row_values(self), row_values(self), subject.string, position);
    }
    return ASSAY_OK;
}

static assay_status judge_rows(model_judge *self, const int64_t *positions, int count,
                               int64_t first_drawn, int32_t drawn, assay_error *error) {
    int64_t vocab = self->config->vocab;
    float *tested = logits_in(self, self->tested), *expected = logits_in(self, self->expected);
    TRY(assay_buffer_read(self->plain.activations[LOGITS].buffer, 0, tested,
                          (size_t)vocab * sizeof *tested, error));
    judge_draw(self, tested, 0, drawn, positions[0]);
    for (int i = 0; i < count; i++) {
        TRY(judge_row(self, positions[i], error));
        if (i == 0)
            compare_logits(self, positions[i]);
        else if (positions[i] + 1 >= first_drawn) // its logits are gone, but not what they drew
            judge_draw(self, expected, 8 * self->bound * root_mean_square(expected, NULL, vocab),
                       self->plain.tokens[positions[i] + 1], positions[i]);
    }
    self->verdict->patterns_judged++;
    return ASSAY_OK;
}

assay_status model_check(assay_sequence *sequence, const int64_t *positions, int count,
                         int32_t drawn, verdict *verdict, assay_error *error) {
    model_judge self = {*sequence, &sequence->model->config, verdict, error_bound_of(sequence)};
    self.plain.variant = "plain";
    self.plain.options.exact_math = true;
    self.plain.options.invariant = false;
    for (int i = 0; i < MOST_PASSES; i++)
        self.plain.passes[i].batch = NULL;

    size_t values = (size_t)(2 * self.config->layers * row_values(&self) + self.config->vocab);
    self.tested = calloc(values, sizeof(float));
    self.expected = calloc(values, sizeof(float));
    self.stored = calloc((size_t)row_values(&self), sizeof(float));
    int64_t first_drawn = sequence->length - sequence->report.decoded;
    assay_status status = self.tested && self.expected && self.stored
                              ? judge_rows(&self, positions, count, first_drawn, drawn, error)
                              : FAIL_NO_MEMORY(error);
    sequence_drop_passes(&self.plain);
    free(self.tested);
    free(self.expected);
    free(self.stored);
    return status;
}
