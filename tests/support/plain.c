#include "support/plain.h"

#include <math.h>
#include <string.h>

// ---- Tensors ----

known known_new(testbed *bed, assay_type type, int64_t rows, int64_t columns, float scale) {
    int64_t count = max_i64(rows, 1) * columns;
    float *values = testbed_memory(bed, count, sizeof *values);
    testbed_random(bed, values, count);
    for (int64_t i = 0; i < count; i++)
        values[i] *= scale;
    assay_tensor tensor = testbed_matrix(bed, type, max_i64(rows, 1), columns, values);
    if (rows == 0)
        tensor = ASSAY_TENSOR(tensor.buffer, type, columns);
    return (known){tensor, known_values(bed, tensor)};
}

double *known_values(testbed *bed, assay_tensor tensor) {
    int64_t count = tensor_count(tensor);
    float *narrow = testbed_memory(bed, count, sizeof *narrow);
    double *values = testbed_memory(bed, count, sizeof *values);
    tensor_read(tensor, narrow);
    for (int64_t i = 0; i < count; i++)
        values[i] = narrow[i];
    return values;
}

void assert_close_at(const char *file, int line, testbed *bed, assay_tensor tensor,
                     const double *expected, double tolerance) {
    const double *values = known_values(bed, tensor);
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        if (!(fabs(values[i] - expected[i]) <= tolerance * (1 + fabs(expected[i]))))
            fail_test_at(file, line, "value %d of %d is %.9g, but should be %.9g", (int)i,
                         (int)tensor_count(tensor), values[i], expected[i]);
}

// ---- Arithmetic ----

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void plain_product(const known *w, const double *x, double *out) {
    int64_t k = w->tensor.shape[1];
    for (int64_t n = 0; n < w->tensor.shape[0]; n++)
        out[n] = dot(w->values + n * k, x, k);
}

void plain_rms_norm(const known *weight, const double *x, double *out) {
    int64_t dim = weight->tensor.shape[0];
    double size = sqrt(dot(x, x, dim) / (double)dim + 1e-6);
    for (int64_t i = 0; i < dim; i++)
        out[i] = x[i] / size * weight->values[i];
}

double plain_silu(double x) {
    return x / (1 + exp(-x));
}

double plain_gelu(double x) {
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

void plain_rope(plain_rotation rotation, int64_t position, int64_t dim, double *head) {
    for (int64_t i = 0; i < dim / 2; i++) {
        double angle = (double)position * pow(rotation.base, -2.0 * (double)i / (double)dim) /
                       (rotation.factors ? rotation.factors[i] : 1);
        double *first = rotation.interleaved ? &head[2 * i] : &head[i];
        double *second = rotation.interleaved ? first + 1 : first + dim / 2;
        double turned = *first * cos(angle) - *second * sin(angle);
        *second = *first * sin(angle) + *second * cos(angle);
        *first = turned;
    }
}

// The scores of these tests are far too small to overflow a double's exponential.
void plain_attention(const plain_cache *cache, int64_t position, const double *q, double *out) {
    int64_t dim = cache->dim, oldest = cache->window ? max_i64(position - cache->window + 1, 0) : 0;
    memset(out, 0, (size_t)(cache->heads * dim) * sizeof *out);
    for (int64_t head = 0; head < cache->heads; head++, q += dim, out += dim) {
        double total = 0;
        for (int64_t seen = oldest; seen <= position; seen++) {
            int64_t at = (seen * cache->kv_heads + head / (cache->heads / cache->kv_heads)) * dim;
            double weight = exp(dot(q, cache->keys + at, dim) / sqrt((double)dim));
            total += weight;
            for (int64_t i = 0; i < dim; i++)
                out[i] += weight * cache->values[at + i];
        }
        for (int64_t i = 0; i < dim; i++)
            out[i] /= total;
    }
}

// The best id among those that rank below `above`, which is −1 for the first rank.
static int next_best(const double *logits, int64_t vocab, int above) {
    int best = -1;
    for (int id = 0; id < vocab; id++) {
        bool is_below =
            above < 0 || logits[id] < logits[above] || (logits[id] == logits[above] && id > above);
        if (is_below && (best < 0 || logits[id] > logits[best]))
            best = id;
    }
    return best;
}

int plain_sample(const double *logits, int64_t vocab, int k, double temperature, double top_p,
                 double u, double *ids, double *probabilities) {
    double total = 0, kept = 0;
    for (int rank = 0, id = -1; rank < k; rank++) {
        ids[rank] = id = next_best(logits, vocab, id);
        total += probabilities[rank] = exp(logits[id] / temperature);
    }
    for (int rank = 0; rank < k; rank++)
        kept += probabilities[rank] = kept < top_p * total ? probabilities[rank] : 0;
    int drawn = 0;
    double running = 0;
    for (int rank = 0; rank < k; rank++) {
        running += probabilities[rank] /= kept;
        drawn += running < u;
    }
    return (int)ids[drawn];
}
