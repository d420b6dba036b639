// What the kernels that split the keys across the device share.
//
// Positions are cut into tiles, and those into turns of TURN tiles; turn t belongs to split
// t mod SPLITS. The cuts are at fixed positions, so what a split sums never depends on the number
// of rows. A few sequences have turns of one tile, which gives every split work however short they
// are against their capacity. Many sequences fill the device as they are, and longer turns let each
// block stream its keys.
//
// A block takes one split of one KV head, for up to QUERIES of the (row, head) pairs that share it.
// Its WORKERS each keep a softmax of their own, which it merges at the end; combine.cu then merges
// the splits. DIM is the wider of HEAD_DIM and VALUE_DIM, rounded up to a width that the kernel
// takes.
#pragma once

#include "attention/sequence.cuh"

#define SPLIT_PARAMETERS ATTENTION_PARAMETERS, floats<4> *split_sums, softmax_state *split_states

struct split_block {
    i64 batch;
    int kv_head, split, first_query, queries;

    split_block(int rows, u32 index) {
        const u32 chunks = ceil_div(rows * GROUP, QUERIES), rest = index / KV_HEADS / SPLITS;
        kv_head = index % KV_HEADS; // fastest, so that neighbouring blocks read neighbouring bytes
        split = index / KV_HEADS % SPLITS;
        first_query = rest % chunks * QUERIES;
        queries = min(rows * GROUP - first_query, QUERIES);
        batch = rest / chunks;
    }

    // A spare query repeats the last.
    int row_of(int query) const {
        return u32(first_query + min(query, queries - 1)) / GROUP;
    }

    int head_of(int query) const {
        return kv_head * GROUP + u32(first_query + min(query, queries - 1)) % GROUP;
    }
};

// The positions that a block has to visit: its tiles from `first` on, within [begin, end).
template <int TILE>
struct split_tiles : key_range {
    static constexpr int TURN_KEYS = TILE * TURN;
    int stride, first;

    split_tiles(const split_block &block, const sequence &own, int splits = SPLITS)
        : key_range(own.seen_by(block.row_of(0), block.row_of(QUERIES - 1))),
          stride(TURN_KEYS * splits) {
        first = u32(begin) / stride * stride + block.split * TURN_KEYS;
        first += first + TURN_KEYS <= begin ? stride : 0;
        if (TURN > 1)
            first = max(first, int(u32(begin) / TILE * TILE));
    }

    // The same place in the block's next tile.
    int after(u32 at) const {
        const bool ends_turn = (at / TILE + 1) % TURN == 0;
        return at + TILE + (ends_turn ? stride - TURN_KEYS : 0);
    }

    // Nothing can be read before the wait, but it can be on its way to L2.
    void prefetch_first(const sequence &own, const split_block &block, TENSOR(Q) q) const {
        if (threadIdx.x < block.queries * 8 && threadIdx.x % 8 * 32 < HEAD_DIM && first < end)
            prefetch(rows_of(q, block.batch)
                         .row(block.row_of(threadIdx.x / 8), block.head_of(threadIdx.x / 8))
                         .address(threadIdx.x % 8 * 32));
        constexpr int LINE = 128 / sizeof(cached::stored),
                      LINES = ceil_div(HEAD_DIM > VALUE_DIM ? HEAD_DIM : VALUE_DIM, LINE);
        for (u32 i = threadIdx.x; i < TILE * LINES; i += THREADS) {
            const int at = first + i / LINES;
            if (contains(at) && !own.is_beside(at)) {
                prefetch(own.slot(own.keys, at).address(min(i % LINES * LINE, HEAD_DIM - 1)));
                prefetch(own.slot(own.values, at).address(min(i % LINES * LINE, VALUE_DIM - 1)));
            }
        }
    }
};

// In dynamic shared memory.
template <int WORKERS>
struct worker_results {
    floats<4> sums[WORKERS][QUERIES][DIM / 4];
    softmax_state states[WORKERS][QUERIES];
};

// Four of a query's sums over some keys, and the softmax that they are under.
struct partial_result {
    softmax_state state;
    floats<4> sums;
};

template <int WORKERS>
partial_result merge_workers(const worker_results<WORKERS> *results, int query, int run) {
    softmax_state state;
    floats<4> sums = {};
    UNROLL
    for (int worker = 0; worker < WORKERS && results; worker++)
        state.largest = fmaxf(state.largest, results->states[worker][query].largest);
    UNROLL
    for (int worker = 0; worker < WORKERS && results; worker++) {
        const softmax_state own = results->states[worker][query];
        const floats<4> own_sums = results->sums[worker][query][run];
        const float weight = state.weight_of(own.largest);
        state.total = fmaf(weight, own.total, state.total);
        UNROLL
        for (int j = 0; j < 4; j++)
            sums[j] = fmaf(weight, own_sums[j], sums[j]);
    }
    return {state, sums};
}

// Merges the workers, and passes each query's result on: to combine.cu, or with one split to `out`.
// `results` is NULL if the block had no tile.
template <int WORKERS>
void finish_split(const worker_results<WORKERS> *results, const split_block &block, int rows,
                  const ending &end, floats<4> *split_sums, softmax_state *split_states) {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < block.queries * (DIM / 4); i += THREADS) {
        const int query = i / (DIM / 4), run = i % (DIM / 4);
        auto [state, sums] = merge_workers(results, query, run);
        const int row = block.row_of(query), head = block.head_of(query);
        if (SPLITS == 1) {
            end.close(state, end.sink_of(head), block.batch, row, head, run == 0);
            UNROLL
            for (int j = 0; j < 4; j++)
                sums[j] = state.of_splits(sums[j]);
            rows_of(end.out, block.batch).row(row, head).store(4 * run, VALUE_DIM, sums);
            continue;
        }
        const i64 place = ((block.batch * rows + row) * HEADS + head) * SPLITS + block.split;
        if (TURN == 1 || state.total != 0)
            split_sums[place * (DIM / 4) + run] = sums;
        if (run == 0)
            split_states[place] = state;
    }
}
