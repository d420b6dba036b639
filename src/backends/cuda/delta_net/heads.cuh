// What the forms of the delta rule share: where a head's values are, and its two gates.
#pragma once

#include "common/reduce.cuh"
#include "delta_net/sequences.cuh"

constexpr float L2_EPS = 1e-6f; // as in ops/delta_net.h

// SHARING heads have one head of q and of k.
struct head_place {
    int key_head, sharer;
    int q, k, v; // in a row of qkv

    head_place(int key_head, int sharer, int key_heads) : key_head(key_head), sharer(sharer) {
        q = key_head * KEY_DIM;
        k = q + key_heads * KEY_DIM;
        head = TILED_HEADS ? sharer * key_heads + key_head : key_head * SHARING + sharer;
        v = 2 * key_heads * KEY_DIM + head * VALUE_DIM;
    }

    int head;
};

inline float log_of_decay(float alpha, float scale, float bias) {
    const float x = alpha + bias;
    return scale * ((x < 0 ? 0 : x) + log1pf(expf(-fabsf(x))));
}

inline float rate_of(float beta) {
    return 1 / (1 + expf(-beta));
}
