// The order in which an invariant product on Hopper's tensor cores sums k: see sum_order.cuh. It
// follows from w and the device alone. The products in tiles and the resident kernel all keep to
// it.
#pragma once

#include "backends/cuda/matmul/plans.h"

// Powers of two, which make at most 8 shares.
typedef struct sum_order {
    int groups, shares_each;
} sum_order;

sum_order sum_order_of(const problem *problem, const capabilities *device);

// Whether it can be kept by so many blocks along k, each of which adds up its own shares.
static inline bool sum_order_allows(sum_order order, int split) {
    return split == order.groups || (split == 1 && order.shares_each == 1);
}

static inline int sum_order_shares(sum_order order) {
    return order.groups * order.shares_each;
}
