// The order in which an invariant product on Hopper sums k, whichever kernel does it. sum_order.h
// chooses its numbers.
//
// k is cut into shares, each of which is summed in order, 16 columns at a time. Neighbouring shares
// make groups. A group's shares are added in order, and then so are the groups.
#pragma once

#include "common/types.cuh"

// Shares start on whole stages of every ring, and whole blocks of the K types.
constexpr int SHARE_UNIT = 4; // steps of 64 columns

inline int start_of_share(int all_steps, u32 share, u32 shares, int unit = SHARE_UNIT) {
    return min(u32(all_steps + unit - 1) / unit * share / shares * unit, u32(all_steps));
}

template <int GROUPS, int SHARES_EACH, class function>
float add_shares(function sum_of_share) {
    float total = 0;
    UNROLL
    for (int group = 0; group < GROUPS; group++) {
        float sum = sum_of_share(group * SHARES_EACH);
        UNROLL
        for (int i = 1; i < SHARES_EACH; i++)
            sum += sum_of_share(group * SHARES_EACH + i);
        total = group ? total + sum : sum;
    }
    return total;
}
