// What a warp of stream.cu does with a tile of keys, on tensor cores.
//
// Both products are transposed: keys, and then the values' columns, are the 16 rows of an mma, and
// eight queries are its columns. So a group of 4 heads wastes half of each, not three quarters.
// Lane 4g + t has the softmax of queries 2t and 2t + 1 of each eight.
//
// An f8 tile stays as it is in shared memory, and is widened in registers. Its bytes then reach the
// lanes in another order, which q and the results follow.
#pragma once

#include "attention/halves.cuh"
#include "common/shared_lines.cuh"

constexpr int OCTETS = QUERIES / 8, BLOCKS = KEYS / 16;
constexpr int PIECE = 16 / sizeof(cached::stored), LINE = 8 * PIECE; // in values

// KEYS keys or values, with a panel of KEYS lines for each LINE columns.
template <int WIDTH>
struct cached_tile : shared_lines<KEYS * ceil_div(WIDTH, LINE)> {
    // Calls use(block, column, operand) for each 16 keys by 16 columns.
    template <bool TRANSPOSED, class user>
    void for_each_square(user use) const {
        const int fast = threadIdx.x / 8 % 2, slow = threadIdx.x / 16 % 2;
        const bool down_first = IS_F8 || !TRANSPOSED;
        UNROLL
        for (int i = 0; i < BLOCKS * ceil_div(WIDTH, 2 * PIECE); i++) {
            const int block = i % BLOCKS, column = i / BLOCKS * 2 * PIECE;
            const vector<u32, 4> words = this->template read_blocks<TRANSPOSED>(
                column / LINE * KEYS + 16 * block + 8 * (down_first ? fast : slow),
                column % LINE / PIECE + (down_first ? slow : fast));
            if constexpr (!IS_F8)
                use(block, column, words);
            UNROLL
            for (int half = 0; IS_F8 && half < 2 && column + 16 * half < WIDTH; half++) {
                const u32 order = TRANSPOSED ? 0x3120 : 0x3210;
                const uint2 upper = widen_four(__byte_perm(words[2 * half], 0, order)),
                            lower = widen_four(__byte_perm(words[2 * half + 1], 0, order));
                use(block, column + 16 * half,
                    vector<u32, 4>{upper.x, TRANSPOSED ? upper.y : lower.x,
                                   TRANSPOSED ? lower.x : upper.y, lower.y});
            }
        }
    }
};

struct stage {
    cached_tile<HEAD_DIM> keys;
    cached_tile<VALUE_DIM> values;
};

// Some of the (row, head) pairs that share a KV head. A spare query repeats the last.
struct query_chunk {
    int kv_head, first, count;

    int row_of(int query) const {
        return u32(first + min(query, count - 1)) / GROUP;
    }

    int head_of(int query) const {
        return kv_head * GROUP + u32(first + min(query, count - 1)) % GROUP;
    }
};

inline u32 transpose_block(u32 pairs) {
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pairs));
    return pairs;
}

template <class operation>
float over_keys(float value, operation combine) {
    UNROLL
    for (int distance = 4; distance < WARP; distance *= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// A chunk of queries, and what they have gathered so far.
struct gathering {
    vector<u32, 2> queries[OCTETS][HEAD_DIM / 16];
    float scales[2 * OCTETS];
    softmax_state states[2 * OCTETS]; // `total` is this lane's part
    floats<4> sums[OCTETS][VALUE_DIM / 16] = {};

    // The query whose state is states[i].
    static int query_of(int i) {
        return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
    }

    gathering(TENSOR(Q) rows, const query_chunk &chunk, float scale) {
        const int t = threadIdx.x % 4;
        UNROLL
        for (int octet = 0; octet < OCTETS; octet++) {
            const int query = 8 * octet + threadIdx.x % WARP / 4;
            const auto own = rows.row(chunk.row_of(query), chunk.head_of(query));
            floats<2> pairs[HEAD_DIM / 8];
            float largest = 0;
            UNROLL
            for (int i = 0; i < HEAD_DIM / 8; i++) {
                const int column = i / 2 * 16 + (IS_F8 ? 4 * t + i % 2 * 2 : 2 * t + i % 2 * 8);
                pairs[i] = own.load<2>(column, endless());
                largest = fmaxf(largest, fmaxf(fabsf(pairs[i][0]), fabsf(pairs[i][1])));
            }
            const query_scaling scaling(IS_NARROW ? max_over<4>(largest) : 0);
            UNROLL
            for (int i = 0; i < HEAD_DIM / 8; i++)
                queries[octet][i / 2][i % 2] = round_pair<multiplied>(pairs[i][0] * scaling.factor,
                                                                      pairs[i][1] * scaling.factor);
            UNROLL
            for (int i = 0; i < 2; i++)
                scales[2 * octet + i] =
                    scale * (IS_NARROW ? __shfl_sync(ALL_LANES, scaling.undo, 8 * t + 4 * i) : 1);
        }
    }

    void attend(const stage &tile, const sequence &own, const query_chunk &chunk, int first) {
        floats<4> products[OCTETS][BLOCKS][2] = {}; // two chains, for their latency
        tile.keys.for_each_square<false>([&](int block, int column, const vector<u32, 4> &keys) {
            UNROLL
            for (int octet = 0; octet < OCTETS; octet++)
                mma<multiplied>(products[octet][block][column / 16 % 2], keys,
                                queries[octet][column / 16]);
        });

        float weights[2 * OCTETS][2 * BLOCKS]; // [query][key g of each eight]
        UNROLL
        for (int i = 0; i < 2 * OCTETS; i++) {
            float largest = -INFINITY;
            UNROLL
            for (int j = 0; j < 2 * BLOCKS; j++) {
                const floats<4> *chains = products[i / 2][j / 2];
                const int at = j % 2 * 2 + i % 2;
                weights[i][j] =
                    own.score((chains[0][at] + chains[1][at]) * scales[i],
                              chunk.row_of(query_of(i)), first + 8 * j + threadIdx.x % WARP / 4);
                largest = fmaxf(largest, weights[i][j]);
            }
            const float factor = states[i].raise_to(over_keys(largest, larger_value()));
            UNROLL
            for (int j = 0; j < 2 * BLOCKS; j++)
                states[i].total += weights[i][j] =
                    states[i].weight_of(weights[i][j]) * (1 << WEIGHT_EXPONENT);
            UNROLL
            for (int j = 0; j < VALUE_DIM / 8; j++)
                sums[i / 2][j / 2][j % 2 * 2 + i % 2] *= factor;
        }

        vector<u32, 2> operands[OCTETS][BLOCKS];
        UNROLL
        for (int i = 0; i < 2 * OCTETS * BLOCKS; i++) {
            const int octet = i / (2 * BLOCKS), j = i % (2 * BLOCKS);
            operands[octet][j / 2][j % 2] = transpose_block(
                round_pair<multiplied>(weights[2 * octet][j], weights[2 * octet + 1][j]));
        }
        tile.values.for_each_square<true>([&](int block, int column, const vector<u32, 4> &values) {
            UNROLL
            for (int octet = 0; octet < OCTETS; octet++)
                mma<multiplied>(sums[octet][column / 16], values, operands[octet][block]);
        });
    }

    static constexpr float UNDO = 1.0f / (1 << WEIGHT_EXPONENT);

    // Every lane must ask.
    softmax_state whole_state(int i) const {
        return {states[i].largest, over_keys(states[i].total, add_values()) * UNDO};
    }

    // Calls store(column, sum) for the lane's share of the query whose state is states[i].
    template <class storer>
    void for_each_sum(int i, storer store) const {
        const int g = threadIdx.x % WARP / 4;
        UNROLL
        for (int j = 0; j < VALUE_DIM / 8; j++)
            store(j / 2 * 16 + (IS_F8 ? 2 * g + j % 2 : g + j % 2 * 8),
                  sums[i / 2][j / 2][j % 2 * 2 + i % 2] * UNDO);
    }
};
