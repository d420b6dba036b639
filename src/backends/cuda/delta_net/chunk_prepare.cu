// The part of chunks.cuh that needs no state. A block of 4 warps takes one head of one chunk: it
// normalises q and k, multiplies both by kᵀ, and inverts the triangle.
#include "delta_net/chunks.cuh"

static_assert(THREADS == 4 * WARP && CHUNK == WARP);

constexpr int RUNS = ceil_div(KEY_DIM, 4 * WARP), WARP_ROWS = CHUNK / 4;

// G as the sum of two floats. After one steep decay, one float would lose the gentle ones.
struct log_decay {
    float high, low;

    float until(log_decay later) const {
        return expf((later.high - high) + (later.low - low));
    }
};

// Each lane has a row's logarithm. Below −100 the decay is 0 anyway, and −∞ would give NaN.
inline log_decay running_sum(float logarithm) {
    double sum = logarithm < -100 ? -100 : logarithm;
    UNROLL
    for (int distance = 1; distance < WARP; distance *= 2) {
        const double earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        sum += threadIdx.x % WARP >= distance ? earlier : 0;
    }
    return {float(sum), float(sum - float(sum))};
}

// A warp's rows of q or of k.
struct directions {
    floats<4> values[WARP_ROWS][RUNS];

    static int row(int i) {
        return threadIdx.x / WARP * WARP_ROWS + i;
    }

    static int column(int run) {
        return (run * WARP + threadIdx.x % WARP) * 4;
    }

    directions(const TENSOR(QKV) & qkv, int first, int count, int channel) {
        UNROLL
        for (int i = 0; i < WARP_ROWS * RUNS; i++)
            values[i / RUNS][i % RUNS] =
                qkv.row(0, first + row(i / RUNS))
                    .load<4>(channel + column(i % RUNS),
                             row(i / RUNS) < count ? channel + KEY_DIM : 0);
    }

    // `copy` may be null.
    void store(float scale, chunk_matrix<KEY_DIM> &target, chunk_matrix<KEY_DIM> *copy) {
        UNROLL
        for (int i = 0; i < WARP_ROWS; i++) {
            float squares = 0;
            UNROLL
            for (int j = 0; j < 4 * RUNS; j++)
                squares = fmaf(values[i][j / 4][j % 4], values[i][j / 4][j % 4], squares);
            const float factor = scale * rsqrtf(sum_over<WARP>(squares) + L2_EPS);
            UNROLL
            for (int run = 0; run < RUNS; run++) {
                UNROLL
                for (int j = 0; j < 4; j++)
                    values[i][run][j] = to_tf32(values[i][run][j] * factor);
                if (column(run) < KEY_DIM)
                    target.at<4>(row(i), column(run)) = values[i][run];
                if (column(run) < KEY_DIM && copy)
                    copy->at<4>(row(i), column(run)) = values[i][run];
            }
        }
    }
};

// Lane s finds column s of (1 + A)⁻¹ β by substitution. `a` has A's columns as its rows.
inline void invert(const float (*a)[CHUNK + 4], float rate, chunk_matrix<CHUNK> &t) {
    const int lane = threadIdx.x % WARP;
    float column[CHUNK];
    UNROLL
    for (int row = 0; row < CHUNK; row++)
        column[row] = row == lane ? rate : 0;
    UNROLL
    for (int row = 0; row < CHUNK; row++) {
        UNROLL
        for (int later = row + 1; later < CHUNK; later++)
            column[later] = fmaf(-a[row][later], column[row], column[later]);
        t.at(row, lane)[0] = to_tf32(column[row]);
    }
}

KERNEL delta_prepare(SEQUENCE_PARAMETERS, TENSOR(QKV) qkv, TENSOR(ALPHA) alpha, TENSOR(BETA) beta,
                     TENSOR(DECAY_SCALE) decay_scale, TENSOR(DECAY_BIAS) decay_bias,
                     chunk_keys *all_keys, chunk_factors *all_factors, int key_heads,
                     float q_scale) {
    __shared__ chunk_keys keys;
    __shared__ alignas(16) float a[CHUNK][CHUNK + 4];
    __shared__ log_decay exponents[CHUNK];
    __shared__ float rates[CHUNK];
    const sequence_list sequences = SEQUENCE_LIST;
    const int owner = blockIdx.x / SHARING, chunk = owner / key_heads;
    const head_place at(owner % key_heads, blockIdx.x % SHARING, key_heads);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, g = lane / 4, t = lane % 4;
    start_next_kernel();
    wait_for_previous_kernel();
    const int sequence = sequences.owner_of_piece<CHUNK>(chunk);
    const sequence_span span = sequences[sequence];
    const int first = span.first + (chunk - sequences.first_piece<CHUNK>(sequence)) * CHUNK;
    const int count = span.end - first;
    if (count <= 0)
        return;

    chunk_factors &factors = all_factors[blockIdx.x];
    directions q(qkv, first, count, at.q), k(qkv, first, count, at.k);
    if (warp == 0) {
        const int row = first + min(lane, count - 1);
        const float logarithm = log_of_decay(alpha.row(0, row)[at.head], decay_scale.row()[at.head],
                                             decay_bias.row()[at.head]);
        rates[lane] = lane < count ? rate_of(beta.row(0, row)[at.head]) : 0;
        exponents[lane] = running_sum(lane < count ? logarithm : 0);
    }
    q.store(q_scale, keys.q, at.sharer ? nullptr : &all_keys[owner].q);
    k.store(1, keys.k, at.sharer ? nullptr : &all_keys[owner].k);
    __syncthreads();

    // Warps 0 and 1 have 16 rows each of k kᵀ, and the others of q kᵀ.
    chunk_matrix<KEY_DIM> &left = warp < 2 ? keys.k : keys.q;
    const int top = warp % 2 * 16 + g;
    floats<4> sums[4] = {};
    UNROLL
    for (int key = 0; key < KEY_DIM; key += 16) {
        const floats<4> upper = left.at<4>(top, key + 4 * t),
                        lower = left.at<4>(top + 8, key + 4 * t);
        UNROLL
        for (int tile = 0; tile < 4; tile++) {
            const floats<4> right = keys.k.at<4>(8 * tile + g, key + 4 * t);
            mma_tf32(sums[tile], {upper[0], upper[1], lower[0], lower[1]}, right[0], right[1]);
            mma_tf32(sums[tile], {upper[2], upper[3], lower[2], lower[3]}, right[2], right[3]);
        }
    }
    UNROLL
    for (int i = 0; i < 16; i++) {
        const int row = top + i % 4 / 2 * 8, column = i / 4 * 8 + 2 * t + i % 2;
        const float value =
            column <= row ? sums[i / 4][i % 4] * exponents[column].until(exponents[row]) : 0;
        if (warp < 2)
            a[column][row] = rates[row] * value;
        else
            factors.m.at(row, column)[0] = to_tf32(value);
    }
    __syncthreads();

    if (warp == 0)
        invert(a, rates[lane], factors.t);
    if (warp == 1) {
        factors.from_start[lane] = log_decay{}.until(exponents[lane]);
        factors.to_end[lane] = exponents[lane].until(exponents[CHUNK - 1]);
    }
}
