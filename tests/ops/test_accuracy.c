// The accuracy that the library promises with math=exact, on inputs of order 1: each value is
// within t × (1 + |expected|). Unlike the checker's bounds, these are fixed numbers that a user can
// quote.
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>

#include "support/plain.h"

#define MATVEC_TOLERANCE 1e-4
#define MATMUL_TOLERANCE 2e-4
#define NORM_AND_GATE_TOLERANCE 2e-5
#define ROPE_AND_ATTENTION_TOLERANCE 3e-5
#define F16_CACHE_TOLERANCE 6e-4
#define EMBEDDING_TOLERANCE 1e-5
#define PROBABILITY_TOLERANCE 2e-6 // absolute

static const assay_type quantized_types[] = {ASSAY_Q4_0, ASSAY_Q8_0, ASSAY_WQ8};
static const int64_t row_lengths[] = {33, 128, 1024};

static double *doubles(testbed *bed, int64_t count) {
    return testbed_memory(bed, count, sizeof(double));
}

static assay_tensor output(testbed *bed, int64_t rows, int64_t columns) {
    return testbed_matrix(bed, ASSAY_F32, rows, columns, NULL);
}

// ---- Products ----

// `weights` is w as the op is to be given it.
static void assert_product(testbed *bed, const known *w, assay_tensor weights, int64_t rows) {
    int64_t n = w->tensor.shape[0], k = w->tensor.shape[1];
    known x = known_new(bed, ASSAY_F32, rows, k, 1);
    double *expected = doubles(bed, rows * n);
    for (int64_t row = 0; row < rows; row++)
        plain_product(w, x.values + row * k, expected + row * n);
    assay_tensor out = output(bed, rows, n);
    RUN(bed, ASSAY_MATMUL(.x = x.tensor, .w = weights, .out = out));
    ASSERT_CLOSE(bed, out, expected, rows == 1 ? MATVEC_TOLERANCE : MATMUL_TOLERANCE);
}

DEVICE_TEST(quantized_products_packed_and_not) {
    static const int64_t row_counts[] = {1, 8, 33}, sizes[][2] = {{33, 96}, {128, 1024}};
    for (int type = 0; type < COUNT_OF(quantized_types); type++) {
        for (int size = 0; size < COUNT_OF(sizes); size++) {
            known w = known_new(bed, quantized_types[type], sizes[size][0], sizes[size][1], 1);
            assay_tensor packed = testbed_pack(bed, w.tensor);
            for (int i = 0; i < COUNT_OF(row_counts); i++) {
                assert_product(bed, &w, w.tensor, row_counts[i]);
                assert_product(bed, &w, packed, row_counts[i]);
            }
        }
    }
}

// ---- Norms and gates ----

enum { ROWS = 5 };

static void plain_layer_norm(const known *weight, const known *bias, const double *x, double *out) {
    int64_t dim = weight->tensor.shape[0];
    double mean = 0;
    for (int64_t i = 0; i < dim; i++)
        mean += x[i] / (double)dim;
    for (int64_t i = 0; i < dim; i++)
        out[i] = x[i] - mean;
    plain_rms_norm(weight, out, out);
    for (int64_t i = 0; i < dim; i++)
        out[i] += bias->values[i];
}

DEVICE_TEST(norms) {
    for (int i = 0; i < COUNT_OF(row_lengths); i++) {
        int64_t dim = row_lengths[i];
        known x = known_new(bed, ASSAY_F32, ROWS, dim, 1);
        known weight = known_new(bed, ASSAY_F32, 0, dim, 1);
        known bias = known_new(bed, ASSAY_F32, 0, dim, 1);
        assay_tensor out = output(bed, ROWS, dim);
        double *expected = doubles(bed, ROWS * dim);

        for (int64_t at = 0; at < ROWS * dim; at += dim)
            plain_rms_norm(&weight, x.values + at, expected + at);
        RUN(bed, ASSAY_RMS_NORM(.x = x.tensor, .weight = weight.tensor, .out = out));
        ASSERT_CLOSE(bed, out, expected, NORM_AND_GATE_TOLERANCE);

        for (int64_t at = 0; at < ROWS * dim; at += dim)
            plain_layer_norm(&weight, &bias, x.values + at, expected + at);
        RUN(bed, ASSAY_LAYER_NORM(.x = x.tensor, .weight = weight.tensor, .bias = bias.tensor,
                                  .out = out, .eps = 1e-6F));
        ASSERT_CLOSE(bed, out, expected, NORM_AND_GATE_TOLERANCE);
    }
}

DEVICE_TEST(gates) {
    for (int i = 0; i < COUNT_OF(row_lengths); i++) {
        int64_t dim = row_lengths[i];
        known gate = known_new(bed, ASSAY_F32, ROWS, dim, 2);
        known up = known_new(bed, ASSAY_F32, ROWS, dim, 1);
        assay_tensor out = output(bed, ROWS, dim);
        double *expected = doubles(bed, ROWS * dim);
        for (int is_gelu = 0; is_gelu < 2; is_gelu++) {
            for (int64_t at = 0; at < ROWS * dim; at++)
                expected[at] = (is_gelu ? plain_gelu : plain_silu)(gate.values[at]) * up.values[at];
            RUN(bed, ASSAY_GATED_ACTIVATION(.gate = gate.tensor, .up = up.tensor, .out = out,
                                            .activation = is_gelu ? ASSAY_ACTIVATION_GELU
                                                                  : ASSAY_ACTIVATION_SILU));
            ASSERT_CLOSE(bed, out, expected, NORM_AND_GATE_TOLERANCE);
        }
    }
}

// ---- RoPE and attention ----

enum { HEADS = 4, KV_HEADS = 2 };

DEVICE_TEST(rope) {
    static const int64_t positions[] = {0, 1000, 131067}, dim = 128;
    for (int i = 0; i < 2 * COUNT_OF(positions); i++) {
        plain_rotation rotation = {.base = 1e6, .interleaved = i % 2};
        known x = known_new(bed, ASSAY_F32, ROWS, HEADS * dim, 1);
        for (int64_t head = 0; head < ROWS * HEADS; head++)
            plain_rope(rotation, positions[i / 2] + head / HEADS, dim, x.values + head * dim);
        assay_tensor heads = tensor_as_heads(x.tensor, dim);
        RUN(bed, ASSAY_ROPE(.x = heads, .out = heads, .position = positions[i / 2], .base = 1e6F,
                            .interleaved = rotation.interleaved));
        ASSERT_CLOSE(bed, heads, x.values, ROPE_AND_ATTENTION_TOLERANCE);
    }
}

// The keys and values are expected as they were before the cache rounded them.
static void assert_attention(testbed *bed, assay_type type, int64_t rows, int64_t ctx, int64_t dim,
                             double tolerance) {
    known q = known_new(bed, ASSAY_F32, rows, HEADS * dim, 1);
    known keys = known_new(bed, ASSAY_F32, ctx, KV_HEADS * dim, 1);
    known values = known_new(bed, ASSAY_F32, ctx, KV_HEADS * dim, 1);
    plain_cache cache = {HEADS, KV_HEADS, dim, .keys = keys.values, .values = values.values};
    double *expected = doubles(bed, rows * HEADS * dim);
    for (int64_t row = 0, at = 0; row < rows; row++, at += HEADS * dim)
        plain_attention(&cache, ctx - rows + row, q.values + at, expected + at);

    assay_tensor key_cache =
        tensor_as_heads(testbed_matrix(bed, type, ctx, KV_HEADS * dim, NULL), dim);
    assay_tensor value_cache =
        tensor_as_heads(testbed_matrix(bed, type, ctx, KV_HEADS * dim, NULL), dim);
    assay_tensor out = tensor_as_heads(output(bed, rows, HEADS * dim), dim);
    RUN(bed, ASSAY_KV_STORE(.keys = tensor_as_heads(keys.tensor, dim),
                            .values = tensor_as_heads(values.tensor, dim), .key_cache = key_cache,
                            .value_cache = value_cache));
    RUN(bed, ASSAY_ATTENTION(.q = tensor_as_heads(q.tensor, dim), .key_cache = key_cache,
                             .value_cache = value_cache, .position = ctx - rows, .causal = true,
                             .out = out));
    ASSERT_CLOSE(bed, out, expected, tolerance);
    testbed_clear(bed);
}

DEVICE_TEST(attention) {
    static const int64_t shapes[][3] = {
        {1, 1024, 128}, {1, 70, 256}, {8, 308, 64}, {33, 100, 128}, {33, 64, 40}}; // rows, ctx, dim
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        const int64_t *shape = shapes[i];
        assert_attention(bed, ASSAY_F32, shape[0], shape[1], shape[2],
                         ROPE_AND_ATTENTION_TOLERANCE);
        assert_attention(bed, ASSAY_F16, shape[0], shape[1], shape[2], F16_CACHE_TOLERANCE);
    }
}

// ---- Embedding and sampling ----

DEVICE_TEST(embedding_packed_and_not) {
    static const assay_type types[] = {ASSAY_F32,  ASSAY_F16,  ASSAY_BF16,
                                       ASSAY_Q4_0, ASSAY_Q8_0, ASSAY_WQ8};
    enum { VOCAB = 48, DIM = 1024 };
    int32_t ids[ROWS] = {VOCAB - 1, 0, 17, 17, 30};
    for (int i = 0; i < COUNT_OF(types); i++) {
        known table = known_new(bed, types[i], VOCAB, DIM, 1);
        double *expected = doubles(bed, ROWS * DIM);
        for (int at = 0; at < ROWS * DIM; at++)
            expected[at] = 1.5 * table.values[ids[at / DIM] * DIM + at % DIM];
        for (int is_packed = 0; is_packed < 2; is_packed++) {
            assay_tensor out = output(bed, ROWS, DIM);
            RUN(bed,
                ASSAY_EMBEDDING(.table = is_packed ? testbed_pack(bed, table.tensor) : table.tensor,
                                .ids = {.host = ids, .type = ASSAY_I32, .shape = {ROWS}},
                                .out = out, .scale = 1.5F));
            ASSERT_CLOSE(bed, out, expected, EMBEDDING_TOLERANCE);
        }
    }
}

static void assert_sample(testbed *bed, int64_t vocab, int k, float temperature, float top_p) {
    const float u = 0.6F;
    known logits = known_new(bed, ASSAY_F32, 1, vocab, 2);
    double *ranked = doubles(bed, k), *shares = doubles(bed, k);
    double drawn = plain_sample(logits.values, vocab, k, temperature, top_p, u, ranked, shares);

    assay_tensor token = ASSAY_TENSOR(testbed_buffer(bed, sizeof(int32_t)), ASSAY_I32, 1);
    assay_tensor ids = ASSAY_TENSOR(testbed_buffer(bed, (size_t)k * sizeof(int32_t)), ASSAY_I32, k);
    assay_tensor probabilities = output(bed, 1, k);
    RUN(bed, ASSAY_SAMPLE(.logits = logits.tensor, .token = token, .ids = ids,
                          .probabilities = probabilities, .top_k = k, .temperature = temperature,
                          .top_p = top_p, .u = u));
    ASSERT_CLOSE(bed, token, &drawn, 0);
    ASSERT_CLOSE(bed, ids, ranked, 0);
    const double *found = known_values(bed, probabilities);
    for (int rank = 0; rank < k; rank++)
        REQUIRE(fabs(found[rank] - shares[rank]) <= PROBABILITY_TOLERANCE,
                "rank %d has probability %.9g, but should have %.9g", rank, found[rank],
                shares[rank]);
}

DEVICE_TEST(sampling_probabilities) {
    assert_sample(bed, 1024, 1024, 1, 1);
    assert_sample(bed, 1000, 40, 0.7F, 0.9F);
    assert_sample(bed, 50000, 64, 0.2F, 0.95F);
}

// ---- As an engine uses it ----

enum { N = 64, K = 256 };

DEVICE_TEST(weights_in_a_mapped_file) {
    enum { HEADER_BYTES = 96 };
    known w = known_new(bed, ASSAY_Q8_0, N, K, 1);
    size_t bytes = HEADER_BYTES + assay_buffer_bytes(w.tensor.buffer);
    char *contents = testbed_memory(bed, (int64_t)bytes, 1);
    ASSERT_OK(assay_buffer_read(w.tensor.buffer, 0, contents + HEADER_BYTES, bytes - HEADER_BYTES,
                                &bed->error),
              &bed->error);
    FILE *file = tmpfile();
    REQUIRE(file && fwrite(contents, 1, bytes, file) == bytes && fflush(file) == 0,
            "cannot write a temporary file");
    void *mapped = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    fclose(file);
    REQUIRE(mapped != MAP_FAILED, "cannot map the file");

    assay_tensor weights = w.tensor;
    weights.buffer = testbed_keep(bed, assay_buffer_wrap(bed->device, mapped, bytes, &bed->error));
    weights.offset = HEADER_BYTES;
    if (bed->is_cpu) { // it has made no copy
        assert_ptr_equal(assay_buffer_map(weights.buffer, 0, bytes, false, &bed->error), mapped);
        ASSERT_OK(assay_buffer_unmap(weights.buffer, &bed->error), &bed->error);
    }
    assert_product(bed, &w, weights, 1);
    assert_product(bed, &w, testbed_pack(bed, weights), 8);
    testbed_clear(bed);
    assert_int_equal(munmap(mapped, bytes), 0);
}

DEVICE_TEST(dependent_ops_in_one_batch) {
    known x = known_new(bed, ASSAY_F32, 1, K, 1), norm = known_new(bed, ASSAY_F32, 0, K, 1);
    known gate = known_new(bed, ASSAY_Q4_0, N, K, 1.0F / 16);
    known up = known_new(bed, ASSAY_Q8_0, N, K, 1.0F / 16);
    known down = known_new(bed, ASSAY_WQ8, K, N, 1.0F / 8);
    assay_tensor h = output(bed, 1, K), gated = output(bed, 1, N), raised = output(bed, 1, N);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_RMS_NORM(.x = x.tensor, .weight = norm.tensor, .out = h));
    assay_batch_add(batch, ASSAY_MATMUL(.x = h, .w = gate.tensor, .out = gated));
    assay_batch_add(batch, ASSAY_MATMUL(.x = h, .w = testbed_pack(bed, up.tensor), .out = raised));
    assay_batch_add(batch, ASSAY_GATED_ACTIVATION(.gate = gated, .up = raised, .out = gated));
    assay_batch_add(batch, ASSAY_MATMUL(.x = gated, .w = down.tensor, .out = h));
    assay_batch_add(batch, ASSAY_ADD(.a = x.tensor, .b = h, .out = x.tensor));

    for (int turn = 0; turn < 2; turn++) { // the second starts from the result of the first
        double wide[K], first[N], second[N];
        plain_rms_norm(&norm, x.values, wide);
        plain_product(&gate, wide, first);
        plain_product(&up, wide, second);
        for (int i = 0; i < N; i++)
            first[i] = plain_silu(first[i]) * second[i];
        plain_product(&down, first, wide);
        for (int i = 0; i < K; i++)
            x.values[i] += wide[i];
        ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
        ASSERT_CLOSE(bed, x.tensor, x.values, MATVEC_TOLERANCE);
    }
}

DEVICE_TEST(an_offset_out_of_range_is_refused) {
    known w = known_new(bed, ASSAY_Q4_0, N, K, 1), out = known_new(bed, ASSAY_F32, 1, N, 1);
    assay_tensor x = output(bed, 1, K);
    const size_t offsets[] = {2, assay_buffer_bytes(w.tensor.buffer), SIZE_MAX - 1};
    for (int i = 0; i < COUNT_OF(offsets); i++) {
        w.tensor.offset = offsets[i];
        assay_batch *batch = testbed_batch(bed);
        assay_batch_add(batch, ASSAY_MATMUL(.x = x, .w = w.tensor, .out = out.tensor));
        ASSERT_FAILS(assay_batch_submit(batch, &bed->error), &bed->error, ASSAY_ERROR_ARGUMENT,
                     "run past the end of a buffer");
    }
    ASSERT_CLOSE(bed, out.tensor, out.values, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantized_products_packed_and_not),
        cmocka_unit_test(norms),
        cmocka_unit_test(gates),
        cmocka_unit_test(rope),
        cmocka_unit_test(attention),
        cmocka_unit_test(embedding_packed_and_not),
        cmocka_unit_test(sampling_probabilities),
        cmocka_unit_test(weights_in_a_mapped_file),
        cmocka_unit_test(dependent_ops_in_one_batch),
        cmocka_unit_test(an_offset_out_of_range_is_refused),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
