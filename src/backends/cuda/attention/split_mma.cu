// Keys of an f16 cache split across the device, on tensor cores: see split.cuh.
//
// A worker is a warp, which takes 16 keys of each tile. The block's 8 or 16 queries are the rows of
// both products, so a KV head is read once for its whole group. Keys and values go from memory
// straight into operand registers, 16 bytes a load: which value of a head a lane gets does not
// matter, as long as q and the result follow. The next keys are fetched while the values are used.
//
// q is rounded to f16 after scaling by a power of two, so no activation overflows. The softmax's
// weights are rounded to f16 too, times 2^14 to keep small ones from underflowing.
#include "attention/split.cuh"
#include "common/mma.cuh"

constexpr int WARPS = THREADS / WARP, HALVES = QUERIES / 8;
constexpr float WEIGHT_SCALE = 16384;
static_assert(DIM == HEAD_DIM && is_same<cached, f16>);

using eight_halves = vector<u32, 4>;

template <class side>
eight_halves load_halves(const sequence &own, const side &from, int at, int column, bool wanted) {
    eight_halves halves = {};
    if (own.is_beside(at)) {
        UNROLL
        for (int i = 0; i < 2; i++) {
            floats<4> fresh = own.load(from, at, column + 4 * i, wanted);
            halves[2 * i] = round_pair<f16>(fresh[0], fresh[1]);
            halves[2 * i + 1] = round_pair<f16>(fresh[2], fresh[3]);
        }
    } else if (wanted) {
        (uint4 &)halves = load_once(own.slot(from, at).address(column));
    }
    return halves;
}

struct staged_queries {
    eight_halves halves[QUERIES][DIM / 8 + 4]; // padded so that two rows cover all the banks
    float scales[QUERIES];                     // that undo the scaling

    void fill(TENSOR(Q) q, const split_block &block) {
        const int lane = threadIdx.x % WARP;
        floats<2> pairs[ceil_div(QUERIES, WARPS)][DIM / 64];
        UNROLL
        for (int turn = 0; turn < ceil_div(QUERIES, WARPS); turn++) {
            const int query = turn * WARPS + threadIdx.x / WARP;
            const auto own = q[block.batch].row(block.row_of(query), block.head_of(query));
            UNROLL
            for (int i = 0; i < DIM / 64; i++)
                pairs[turn][i] = own.load<2>(64 * i + 2 * lane, endless());
        }
        UNROLL
        for (int turn = 0; turn < ceil_div(QUERIES, WARPS); turn++) {
            const int query = turn * WARPS + threadIdx.x / WARP;
            float largest = 0x1p-100f;
            UNROLL
            for (int i = 0; i < DIM / 32; i++)
                largest = fmaxf(largest, fabsf(pairs[turn][i / 2][i % 2]));
            // The largest lands in [2^14, 2^15).
            const u32 exponent =
                (__reduce_max_sync(ALL_LANES, __float_as_uint(largest)) >> 23) - 14;
            const float factor = __uint_as_float((254 - exponent) << 23);
            if (query >= QUERIES)
                break;
            UNROLL
            for (int i = 0; i < DIM / 64; i++)
                halves[query][8 * i + lane / 4][lane % 4] =
                    round_pair<f16>(pairs[turn][i][0] * factor, pairs[turn][i][1] * factor);
            if (lane == 0)
                scales[query] = __uint_as_float(exponent << 23);
        }
    }
};

// Lane 4g + t has keys g and g + 8, at values 8t to 8t + 7 of every 32.
struct key_tile {
    eight_halves halves[2][DIM / 32];

    template <class range>
    void load(const sequence &own, const range &tiles, int first) {
        UNROLL
        for (int i = 0; i < 2 * DIM / 32; i++) {
            const int at = first + threadIdx.x % WARP / 4 + i / (DIM / 32) * 8;
            halves[i / (DIM / 32)][i % (DIM / 32)] = load_halves(
                own, own.keys, at, i % (DIM / 32) * 32 + threadIdx.x % 4 * 8, tiles.contains(at));
        }
    }

    // products[h] has query g, then query g + 8, each with keys 8h + 2t and 8h + 2t + 1.
    void multiply(const staged_queries &queries, floats<4> (&products)[2]) const {
        const int lane = threadIdx.x % WARP;
        UNROLL
        for (int run = 0; run < DIM / 32; run++) {
            eight_halves upper = queries.halves[lane / 4][4 * run + lane % 4], lower = {};
            if (HALVES > 1)
                lower = queries.halves[lane / 4 + QUERIES - 8][4 * run + lane % 4];
            UNROLL
            for (int i = 0; i < 4; i++) {
                const int word = i / 2 * 2;
                mma<f16>(products[i % 2],
                         {upper[word], lower[word], upper[word + 1], lower[word + 1]},
                         {halves[i % 2][run][word], halves[i % 2][run][word + 1]});
            }
        }
    }
};

// The lane's keys, among a warp's 16, in the second product.
inline int key_of(int i) {
    return threadIdx.x % 4 * 2 + i % 2 + i / 2 * 8;
}

// Lane 4g + t has four keys, at values 8g to 8g + 7 of every 64.
struct value_tile {
    eight_halves halves[4][DIM / 64];

    template <class range>
    void load(const sequence &own, const range &tiles, int first) {
        UNROLL
        for (int i = 0; i < 4 * DIM / 64; i++) {
            const int at = first + key_of(i / (DIM / 64));
            halves[i / (DIM / 64)][i % (DIM / 64)] =
                load_halves(own, own.values, at, i % (DIM / 64) * 64 + threadIdx.x % WARP / 4 * 8,
                            tiles.contains(at));
        }
    }

    // sums[h][r] has query g + 8h at values 16t to 16t + 15 of run r of 64.
    void multiply(const vector<u32, 4> &weights, const float (&factors)[2],
                  floats<16> (&sums)[HALVES][DIM / 64]) const {
        UNROLL
        for (int i = 0; i < DIM / 8; i++) {
            const int run = i / 8, j = i % 8, take = j % 2 ? 0x7632 : 0x5410;
            floats<4> these = {};
            UNROLL
            for (int c = 0; c < 2 * HALVES; c++)
                these[c] = sums[c / 2][run][j + c % 2 * 8] * factors[c / 2];
            mma<f16>(these, weights,
                     {__byte_perm(halves[0][run][j / 2], halves[1][run][j / 2], take),
                      __byte_perm(halves[2][run][j / 2], halves[3][run][j / 2], take)});
            UNROLL
            for (int c = 0; c < 2 * HALVES; c++)
                sums[c / 2][run][j + c % 2 * 8] = these[c];
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    attention_split_mma(SPLIT_PARAMETERS) {
    extern __shared__ worker_results<WARPS> results[];
    __shared__ staged_queries queries;
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;

    start_next_kernel();
    const split_block block(rows, heads, kv_heads);
    const sequence own = SEQUENCE(block.batch, block.kv_head);
    const split_tiles<16 * WARPS> tiles(block, own);
    const int query_rows[2] = {block.row_of(lane / 4), block.row_of(lane / 4 + 8)};
    tiles.prefetch_first(own);
    own.wait(clamped);
    if (tiles.first >= tiles.end)
        return finish_split<WARPS>(nullptr, block, rows, heads, out, split_sums, split_states);

    key_tile keys;
    value_tile values;
    keys.load(own, tiles, tiles.first + 16 * warp);
    values.load(own, tiles, tiles.first + 16 * warp);
    queries.fill(q, block);
    __syncthreads();

    floats<16> sums[HALVES][DIM / 64] = {};
    softmax_state states[HALVES]; // `total` is this lane's part
    for (int first = tiles.first + 16 * warp; first < tiles.end; first += tiles.STRIDE) {
        floats<4> products[2] = {};
        keys.multiply(queries, products);
        keys.load(own, tiles, first + tiles.STRIDE);

        vector<u32, 4> weights = {};
        float factors[2];
        UNROLL
        for (int h = 0; h < HALVES; h++) {
            const float query_scale = queries.scales[lane / 4 + 8 * h] * scale;
            float scores[4], largest = -INFINITY;
            UNROLL
            for (int i = 0; i < 4; i++) {
                scores[i] = own.score(products[i / 2][2 * h + i % 2] * query_scale, query_rows[h],
                                      first + key_of(i));
                largest = fmaxf(largest, scores[i]);
            }
            factors[h] = states[h].raise_to(max_over<4>(largest));
            UNROLL
            for (int i = 0; i < 4; i++)
                states[h].total += scores[i] = states[h].weight_of(scores[i]) * WEIGHT_SCALE;
            weights[h] = round_pair<f16>(scores[0], scores[1]);
            weights[h + 2] = round_pair<f16>(scores[2], scores[3]);
        }
        values.multiply(weights, factors, sums);
        values.load(own, tiles, first + tiles.STRIDE);
    }

    UNROLL
    for (int h = 0; h < HALVES; h++) {
        const int query = lane / 4 + 8 * h;
        states[h].total = sum_over<4>(states[h].total);
        if (lane % 4 == 0)
            results->states[warp][query] = states[h];
        UNROLL
        for (int run = 0; run < DIM / 64 && query < block.queries; run++)
            (floats<16> &)results->sums[warp][query][16 * run + lane % 4 * 4] = sums[h][run];
    }
    __syncthreads();
    finish_split(results, block, rows, heads, out, split_sums, split_states);
}
