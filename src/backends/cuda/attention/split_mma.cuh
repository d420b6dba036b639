// Keys of a 16-bit or f8 cache split across the device, on tensor cores: see split.cuh.
//
// A worker is a warp, which takes 16 keys of each tile. The block's 8 or 16 queries go through
// both products together, so a KV head is read once for its whole group. Keys and values go from
// memory straight into operand registers, 16 bytes a load: which value of a head a lane gets does
// not matter, as long as q and the result follow. The next keys are fetched while the values are
// used.
//
// A head of 256 values or more would crowd those registers. A worker is then PARTS warps, each
// with a part of the keys' columns and of the values', and they add up their products.
#pragma once

#include "attention/halves.cuh"
#include "attention/split.cuh"

constexpr int WARPS = THREADS / WARP, OCTETS = QUERIES / 8;
constexpr int WORKERS = WARPS / PARTS, PART = DIM / PARTS;
static_assert(KEYS == 16 && HEAD_DIM % 16 == 0 && VALUE_DIM % 16 == 0);

inline int first_column_of_warp() {
    return threadIdx.x / WARP % PARTS * PART;
}

// Eight values from `first` + `offset`, where a warp takes WIDTH from `first`; zeros past the head.
template <int WIDTH, class side>
eight_halves load_run(const sequence &own, const side &from, int at, int first, int offset) {
    const int column = first_column_of_warp() + first + offset;
    const bool is_inside = DIM - PART + first + WIDTH <= side::WIDTH || column < side::WIDTH;
    return is_inside ? load_halves(own, from, at, column) : eight_halves{};
}

// Volatile, or the compiler would keep all of q in registers that the loads in flight need more.
inline eight_halves load_shared_again(const eight_halves *address) {
    eight_halves words;
    asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(u32(__cvta_generic_to_shared(address))));
    return words;
}

// Each run of 8 values has its pairs in the order 0, 2, 1, 3, which is how an A operand takes them.
struct staged_queries {
    eight_halves halves[QUERIES][DIM / 8 + 4]; // padded so that two rows cover all the banks
    float scales[QUERIES];                     // that undo the scaling

    void fill(TENSOR(Q) q, const split_block &block) {
        const int lane = threadIdx.x % WARP;
        floats<2> pairs[ceil_div(QUERIES, WARPS)][DIM / 64];
        UNROLL
        for (int turn = 0; turn < ceil_div(QUERIES, WARPS); turn++) {
            const int query = turn * WARPS + threadIdx.x / WARP;
            const auto own = rows_of(q, block.batch).row(block.row_of(query), block.head_of(query));
            UNROLL
            for (int i = 0; i < DIM / 64; i++)
                pairs[turn][i] =
                    own.load<2>(64 * i + 2 * lane, length_unless<DIM == HEAD_DIM>(HEAD_DIM));
        }
        UNROLL
        for (int turn = 0; turn < ceil_div(QUERIES, WARPS); turn++) {
            const int query = turn * WARPS + threadIdx.x / WARP;
            float largest = 0;
            UNROLL
            for (int i = 0; i < DIM / 32; i++)
                largest = fmaxf(largest, fabsf(pairs[turn][i / 2][i % 2]));
            const query_scaling scaling(
                __uint_as_float(__reduce_max_sync(ALL_LANES, __float_as_uint(largest))));
            if (query >= QUERIES)
                break;
            UNROLL
            for (int i = 0; i < DIM / 64; i++)
                halves[query][8 * i + lane / 4][lane % 2 * 2 + lane % 4 / 2] =
                    round_pair<multiplied>(pairs[turn][i][0] * scaling.factor,
                                           pairs[turn][i][1] * scaling.factor);
            if (lane == 0)
                scales[query] = scaling.undo;
        }
    }
};

// Lane 4g + t has keys g and g + 8, at values 8t to 8t + 7 of every 32.
struct key_tile {
    static constexpr int RUNS = ceil_div(HEAD_DIM < PART ? HEAD_DIM : PART, 32);
    eight_halves halves[2][RUNS];

    void load(const sequence &own, const key_range &range, int first) {
        UNROLL
        for (int i = 0; i < 2 * RUNS; i++) {
            const int octet = i / RUNS, run = i % RUNS;
            const int at = range.nearest(first + threadIdx.x % WARP / 4 + 8 * octet);
            halves[octet][run] = load_run<32>(own, own.keys, at, 32 * run, threadIdx.x % 4 * 8);
        }
    }

    // The products of query g of eight with the keys key_of(0) to key_of(3). Eight queries fill
    // only half of an A operand, so the other half holds their next four values; each of two
    // products then has one half that counts.
    floats<4> multiply(const eight_halves *query) const {
        floats<4> parts[2][2] = {};
        UNROLL
        for (int run = 0; run < RUNS; run++) {
            const eight_halves operand = load_shared_again(query + 4 * run + threadIdx.x % 4);
            UNROLL
            for (int i = 0; i < 4; i++) {
                const eight_halves &key = halves[i % 2][run];
                mma<multiplied>(parts[i % 2][i / 2], operand, {key[i / 2 * 2], key[i / 2 * 2 + 1]});
            }
        }
        floats<4> products;
        UNROLL
        for (int i = 0; i < 4; i++)
            products[i] = parts[i / 2][0][i % 2] + parts[i / 2][1][2 + i % 2];
        return products;
    }
};

// Every warp of a worker gets the same bits. Tiles take turns with two places, so one barrier does.
// It is passed twice for racecheck: where warps wait at different barriers, that takes the first
// reads after one for races, unless another has followed it.
using part_products = floats<4>[2][WORKERS][PARTS][WARP];

inline floats<4> add_parts(part_products &parts, floats<4> own, int turn) {
    const int worker = threadIdx.x / WARP / PARTS, lane = threadIdx.x % WARP;
    parts[turn % 2][worker][threadIdx.x / WARP % PARTS][lane] = own;
    asm volatile("bar.sync %0, %1;" ::"r"(1 + worker), "n"(PARTS * WARP) : "memory");
    asm volatile("bar.sync %0, %1;" ::"r"(1 + worker), "n"(PARTS * WARP) : "memory");
    floats<4> whole = {};
    UNROLL
    for (int i = 0; i < 4 * PARTS; i++)
        whole[i % 4] += parts[turn % 2][worker][i / 4][lane][i % 4];
    return whole;
}

inline int key_of(int i) {
    return threadIdx.x % 4 * 2 + i % 2 + i / 2 * 8;
}

// For eight queries: [r][p] has values 8g + 2p and 8g + 2p + 1 of run r of 64, each for queries 2t
// and 2t + 1.
using value_sums = floats<4>[PART / 64][4];

// Lane 4g + t has the keys key_of(0) to key_of(3), at values 8g to 8g + 7 of every 64.
struct value_tile {
    eight_halves halves[4][PART / 64];

    void load(const sequence &own, const key_range &range, int first) {
        UNROLL
        for (int i = 0; i < 4 * PART / 64; i++) {
            const int key = i / (PART / 64), run = i % (PART / 64);
            halves[key][run] = load_run<64>(own, own.values, range.nearest(first + key_of(key)),
                                            64 * run, threadIdx.x % WARP / 4 * 8);
        }
    }

    // This product is transposed: the values are its rows, and the queries its eight columns.
    void accumulate(value_sums &sums, const vector<u32, 2> &weights, float own_factor) const {
        const float factors[2] = {__shfl_sync(ALL_LANES, own_factor, 4 * key_of(0)),
                                  __shfl_sync(ALL_LANES, own_factor, 4 * key_of(1))};
        UNROLL
        for (int i = 0; i < PART / 16; i++) {
            const int run = i / 4, pair = i % 4;
            vector<u32, 4> operand;
            UNROLL
            for (int j = 0; j < 4; j++) {
                operand[j] = __byte_perm(halves[j / 2 * 2][run][pair],
                                         halves[j / 2 * 2 + 1][run][pair], j % 2 ? 0x7632 : 0x5410);
                sums[run][pair][j] *= factors[j % 2];
            }
            mma<multiplied>(sums[run][pair], operand, weights);
        }
    }
};

// A warp's part of a split. Its first keys and values have been loaded.
inline void attend(const sequence &own, const split_block &block,
                   const split_tiles<KEYS * WORKERS> &tiles, key_tile &keys, value_tile &values,
                   const staged_queries &queries, part_products &parts, float scale,
                   worker_results<WORKERS> *results) {
    const int worker = threadIdx.x / WARP / PARTS, lane = threadIdx.x % WARP;
    value_sums sums[OCTETS] = {};
    softmax_state states[OCTETS]; // of query g of each eight; `total` is this lane's part
    int turn = 0;
    for (int first = tiles.first + KEYS * worker; first < tiles.end; first = tiles.after(first)) {
        floats<4> scores[OCTETS];
        UNROLL
        for (int octet = 0; octet < OCTETS; octet++)
            scores[octet] =
                keys.multiply(queries.halves[8 * octet + lane / 4] + first_column_of_warp() / 8);
        const int next = tiles.after(first);
        if (next < tiles.end)
            keys.load(own, tiles, next);

        UNROLL
        for (int octet = 0; octet < OCTETS; octet++) {
            const int query = 8 * octet + lane / 4;
            const float query_scale = queries.scales[query] * scale;
            floats<4> &these = scores[octet];
            if constexpr (PARTS > 1)
                these = add_parts(parts, these, turn++);
            float largest = -INFINITY;
            UNROLL
            for (int i = 0; i < 4; i++) {
                these[i] =
                    own.score(these[i] * query_scale, block.row_of(query), first + key_of(i));
                largest = fmaxf(largest, these[i]);
            }
            const float factor = states[octet].raise_to(max_over<4>(largest));
            UNROLL
            for (int i = 0; i < 4; i++)
                states[octet].total += these[i] =
                    states[octet].weight_of(these[i]) * (1 << WEIGHT_EXPONENT);
            values.accumulate(sums[octet],
                              {round_pair<multiplied>(these[0], these[1]),
                               round_pair<multiplied>(these[2], these[3])},
                              factor);
        }
        if (next < tiles.end)
            values.load(own, tiles, next);
    }

    constexpr float UNDO = ending::NEEDS_TRUE_TOTAL ? 1.0f / (1 << WEIGHT_EXPONENT) : 1;
    UNROLL
    for (int octet = 0; octet < OCTETS; octet++) {
        states[octet].total = sum_over<4>(states[octet].total) * UNDO;
        if (lane % 4 == 0 && first_column_of_warp() == 0)
            results->states[worker][8 * octet + lane / 4] = states[octet];
        UNROLL
        for (int i = 0; i < PART / 16; i++) {
            const int run = i / 4, half = i / 2 % 2, query = 8 * octet + key_of(i % 2);
            const floats<4> &low = sums[octet][run][2 * half],
                            &high = sums[octet][run][2 * half + 1];
            if (query < block.queries)
                results->sums[worker][query][first_column_of_warp() / 4 + 16 * run + lane / 4 * 2 +
                                             half] = {low[i % 2] * UNDO, low[2 + i % 2] * UNDO,
                                                      high[i % 2] * UNDO, high[2 + i % 2] * UNDO};
        }
    }
}
