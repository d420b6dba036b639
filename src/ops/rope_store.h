// The numbering of rope_store's axes, operands and parameters, which goes on from kv_store's.
#pragma once

#include "ops/kv_store.h"

enum { STORE_HEADS = STORE_VALUE_DIM + 1, STORE_PAIRS, STORE_SEQUENCES };
enum {
    STORE_Q = STORE_VALUE_CACHE + 1,
    STORE_Q_NORM,
    STORE_KEY_NORM,
    STORE_FACTORS,
    STORE_OUT,
    STORE_VALUE_NORM,
    STORE_LENGTHS,
    STORE_ENDS,
    STORE_PAGE_TABLE
};
enum {
    STORE_ROTARY_DIM = STORE_VALUE_SCALE + 1,
    STORE_BASE,
    STORE_POSITION_SCALE,
    STORE_INTERLEAVED,
    STORE_NORM_EPS
};

// Whose keys and values are stored: none, if the call has only q.
static inline int64_t rope_store_kv_heads(const problem *whole) {
    return whole->views[STORE_KEYS].rank ? whole->axes[STORE_KV_HEADS] : 0;
}

// The call of rope that takes q to out, if there is no norm.
problem rope_store_rotation(const problem *whole);

assay_status rope_store_lower(lowering *self, assay_error *error);
