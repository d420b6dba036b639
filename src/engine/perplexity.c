#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "engine/sequence.h"

// −ln of the probability that the logits give to a token.
static double surprise(const float *logits, int64_t vocab, int32_t token) {
    float highest = -INFINITY;
    for (int64_t i = 0; i < vocab; i++)
        highest = logits[i] > highest ? logits[i] : highest;
    double total = 0;
    for (int64_t i = 0; i < vocab; i++)
        total += expf(logits[i] - highest);
    return log(total) - (logits[token] - highest);
}

static assay_status score(assay_perplexity *self, assay_sequence *sequence, const int32_t *tokens,
                          int64_t count, float *logits, assay_error *error) {
    int64_t vocab = sequence->model->config.vocab;
    for (int64_t first = count / 2; first < count - 1; first += LOGIT_ROWS) {
        size_t rows = (size_t)min_i64(LOGIT_ROWS, count - 1 - first);
        TRY(assay_sequence_feed(sequence, tokens + first, rows, logits, rows, error));
        for (int64_t row = 0; row < (int64_t)rows; row++, self->count++) {
            double next = surprise(logits + row * vocab, vocab, tokens[first + row + 1]);
            self->sum += next;
            self->sum_of_squares += next * next;
        }
    }
    double mean = self->sum / (double)self->count;
    double variance = fmax(self->sum_of_squares / (double)self->count - mean * mean, 0);
    self->value = exp(mean);
    self->standard_error = self->value * sqrt(variance / (double)max_i64(self->count - 1, 1));
    return ASSAY_OK;
}

static assay_status feed_unscored(assay_sequence *sequence, const int32_t *tokens, size_t count,
                                  int32_t begin_token, assay_error *error) {
    assay_sequence_rewind(sequence, 0);
    if (begin_token < 0)
        return assay_sequence_feed(sequence, tokens, count, NULL, 0, error);
    TRY(assay_sequence_feed(sequence, &begin_token, 1, NULL, 0, error));
    return assay_sequence_feed(sequence, tokens + 1, count - 1, NULL, 0, error);
}

assay_status assay_perplexity_add(assay_perplexity *perplexity, assay_sequence *sequence,
                                  const int32_t *tokens, size_t count, int32_t begin_token,
                                  assay_error *error) {
    TRY(sequence_check_tokens(sequence, tokens, count, 0, error));
    if (!perplexity || count < 4)
        return REFUSE(error, "%s",
                      perplexity ? "a chunk needs at least 4 tokens" : "the perplexity is NULL");
    TRY(feed_unscored(sequence, tokens, count / 2, begin_token, error));
    float *logits = malloc((size_t)(LOGIT_ROWS * sequence->model->config.vocab) * sizeof *logits);
    assay_perplexity sums = *perplexity;
    assay_status status = logits ? score(&sums, sequence, tokens, (int64_t)count, logits, error)
                                 : FAIL_NO_MEMORY(error);
    free(logits);
    if (status == ASSAY_OK)
        *perplexity = sums;
    return status;
}
