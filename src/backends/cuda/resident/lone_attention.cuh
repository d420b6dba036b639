// attention.cuh as a launch of its own, in place of three, where there is no chain to join.
//
// A block takes one item. Those with the same queries draw tickets as they start, and the one with
// the last joins their splits: it knows that the others are running, so it may wait for them. They
// have then all read q, so that block also writes the rotated q, which may lie in its place.
#pragma once

#include "resident/attention.cuh"

constexpr int BLOCKS_IN_UNIT = DIM == 64 ? RESIDENT : 1;

struct query_keeper : head_keeper {
    static float factor_for(int query, const helper::head &head) {
        UNROLL
        for (int i = 0; i < 2 * helper::ITEMS; i++)
            if (helper::item(i / 2).has(i % 2))
                block_shared->row[query * HEAD_DIM + helper::item(i / 2).columns[i % 2]] =
                    head.values[i / 2][i % 2];
        return head_keeper::factor_for(query, head);
    }
};

inline void run_alone(const stage &self, const block_state &state, u32 *tickets) {
    if (!SETTLED)
        wait_for_previous_kernel();
    attention_call call = with_arguments<attention_of>(self);
    const busy_splits busy(self, call.own.seen_by(0));
    if (blockIdx.x >= busy.items())
        return wait_for_previous_kernel();
    u32 ticket = 0;
    if (threadIdx.x == 0) // the last leaves a zero for the next launch
        ticket = atomicInc(&tickets[blockIdx.x % (CHUNKS * KV_HEADS)], busy.count - 1);
    const split_block block = busy.block_of(blockIdx.x);
    attend_to_item(self, state, call, busy, block, false, query_keeper());
    if (!__syncthreads_or(threadIdx.x == 0 && ticket == busy.count - 1))
        return;
    constexpr int AT_ONCE = DIM < COMPUTING_THREADS ? COMPUTING_THREADS / DIM : 1;
#pragma unroll 1
    for (int i = 0; i < block.queries && busy.count > 1; i += AT_ONCE)
        join_heads(self, state, call, busy.mask(), block.head_of(i),
                   min(block.queries - i, AT_ONCE));
    const auto out = with_arguments<helper::rotation_of>(self, self.helper_offset).out;
#pragma unroll 1
    for (int i = threadIdx.x; i < block.queries * HEAD_DIM; i += COMPUTING_THREADS)
        out.row(0, block.head_of(i / HEAD_DIM)).set(i % HEAD_DIM, block_shared->row[i]);
}
