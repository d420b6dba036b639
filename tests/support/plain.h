// A transformer's arithmetic in double precision, written as a textbook has it. It shares no code
// with the library's references, so that the two cannot share a mistake.
#pragma once

#include "support/devices.h"

// A tensor on the device, and the values that it holds.
typedef struct known {
    assay_tensor tensor;
    double *values;
} known;

// Normal values times `scale`, as `type` stores them. With 0 rows it is a vector.
known known_new(testbed *bed, assay_type type, int64_t rows, int64_t columns, float scale);

// What a tensor with no gaps holds now. The testbed frees the values.
double *known_values(testbed *bed, assay_tensor tensor);

// Each value must be within tolerance × (1 + |expected|). A NaN never is.
#define ASSERT_CLOSE(bed, tensor, expected, tolerance)                                             \
    assert_close_at(__FILE__, __LINE__, bed, tensor, expected, tolerance)
void assert_close_at(const char *file, int line, testbed *bed, assay_tensor tensor,
                     const double *expected, double tolerance);

// out[n] = w[n,k] · x[k]
void plain_product(const known *w, const double *x, double *out);

// Over as many values as `weight` has. `out` may be `x`.
void plain_rms_norm(const known *weight, const double *x, double *out);

double plain_silu(double x);
double plain_gelu(double x);

typedef struct plain_rotation {
    double base;
    const double *factors; // may be NULL
    bool interleaved;
} plain_rotation;

// Rotates one head in place.
void plain_rope(plain_rotation rotation, int64_t position, int64_t dim, double *head);

// The keys and values of every position so far, each [positions, kv_heads, dim].
typedef struct plain_cache {
    int64_t heads, kv_heads, dim;
    int64_t window; // 0: none
    double *keys, *values;
} plain_cache;

// Causal attention of the row q[heads, dim] at `position`.
void plain_attention(const plain_cache *cache, int64_t position, const double *q, double *out);

// Fills in the best `k` ids and their probabilities, and returns the id that `u` draws.
int plain_sample(const double *logits, int64_t vocab, int k, double temperature, double top_p,
                 double u, double *ids, double *probabilities);
