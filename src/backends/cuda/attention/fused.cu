// Many rows in one dispatch, in float32, with no score matrix in memory.
//
// A block takes 64 rows of one head, and walks the keys that they see 64 at a time, skipping tiles
// that are wholly hidden. For each tile it stages the keys in shared memory and scores them, 4 × 4
// for each thread; turns the scores into weights; then stages the values in the same place and adds
// them in. The 16 threads that share 4 rows keep those rows' softmax. Later rows see more keys, so
// their blocks go first. KEY_WIDTH and VALUE_WIDTH are the heads' sizes, with padding. Keys and
// values are staged SLICE columns at a time, which is all of them if shared memory allows.
// The queries stay there, unless it has room for only a slice of them too: QUERY_WIDTH says which.
#include "attention/sequence.cuh"

constexpr int TILE = 64, RUNS = QUERY_WIDTH / 4, SLICE_RUNS = SLICE / 4;

struct staged { // each row is padded, so that neighbouring rows start in different banks
    floats<4> queries[TILE][RUNS + 1], keys_or_values[TILE][SLICE_RUNS + 1];
    floats<4> weights[TILE][TILE / 4 + 1]; // [key][row]
};

template <int PADDED, class loader>
void stage(floats<4> (&tile)[TILE][PADDED], loader load) {
    constexpr int WIDTH = PADDED - 1;
    __syncthreads();
#pragma unroll 16
    for (int turn = 0; turn < TILE * WIDTH / THREADS; turn++) {
        const int i = turn * THREADS + threadIdx.x;
        tile[i / WIDTH][i % WIDTH] = load(i / WIDTH, i % WIDTH * 4);
    }
}

KERNEL attention_fused(ATTENTION_PARAMETERS) {
    extern __shared__ staged shared[];
    const int tiles = ceil_div(rows, TILE), head = blockIdx.x % HEADS;
    const int first_row = (tiles - 1 - blockIdx.x / HEADS % tiles) * TILE;
    const i64 batch = blockIdx.x / HEADS / tiles;
    const int down = threadIdx.x / 16, across = threadIdx.x % 16;
    auto row_of = [&](int i) { return min(first_row + i, rows - 1); };

    start_next_kernel();
    const sequence own = SEQUENCE(batch, head / GROUP);
    own.wait();
    const key_range seen = own.seen_by(first_row, row_of(TILE - 1));
    auto stage_queries = [&](int first_column) {
        stage(shared->queries, [&](int i, int column) {
            return q[batch].row(row_of(i), head).load<4>(first_column + column, HEAD_DIM);
        });
    };
    constexpr bool KEEPS_QUERIES = QUERY_WIDTH == KEY_WIDTH;
    if (KEEPS_QUERIES)
        stage_queries(0);

    softmax_state states[4]; // `total` is this thread's part
    floats<4> sums[4][VALUE_WIDTH / 64] = {};
    for (int first = seen.begin; first < seen.end; first += TILE) {
        auto stage_slice = [&](const auto &side, int slice) {
            stage(shared->keys_or_values, [&](int i, int column) {
                return own.load(side, seen.nearest(first + i), slice * SLICE + column);
            });
            __syncthreads();
        };
        floats<4> scores[4] = {}; // [key across + 16j][row 4 × down + i]
#pragma unroll 1
        for (int slice = 0; slice < KEY_WIDTH / SLICE; slice++) {
            if (!KEEPS_QUERIES)
                stage_queries(slice * SLICE);
            stage_slice(own.keys, slice);
#pragma unroll 4
            for (int run = 0; run < SLICE_RUNS; run++) {
                floats<4> queries[4], keys[4];
                UNROLL
                for (int i = 0; i < 4; i++) {
                    queries[i] =
                        shared->queries[4 * down + i][KEEPS_QUERIES * slice * SLICE_RUNS + run];
                    keys[i] = shared->keys_or_values[across + 16 * i][run];
                }
                UNROLL
                for (int n = 0; n < 64; n++) {
                    const int i = n % 4, j = n / 4 % 4, value = n / 16;
                    scores[j][i] = fmaf(queries[i][value], keys[j][value], scores[j][i]);
                }
            }
        }

        UNROLL
        for (int i = 0; i < 4; i++) {
            float largest = -INFINITY;
            UNROLL
            for (int j = 0; j < 4; j++) {
                scores[j][i] =
                    own.score(scores[j][i] * scale, row_of(4 * down + i), first + across + 16 * j);
                largest = fmaxf(largest, scores[j][i]);
            }
            const float factor = states[i].raise_to(max_over<16>(largest));
            UNROLL
            for (int j = 0; j < 4; j++)
                states[i].total += scores[j][i] = states[i].weight_of(scores[j][i]);
            UNROLL
            for (int n = 0; n < VALUE_WIDTH / 16; n++)
                sums[i][n / 4][n % 4] *= factor;
        }
        UNROLL
        for (int j = 0; j < 4; j++)
            shared->weights[across + 16 * j][down] = scores[j];

        UNROLL
        for (int slice = 0; slice < VALUE_WIDTH / SLICE; slice++) {
            stage_slice(own.values, slice);
#pragma unroll 4
            for (int key = 0; key < TILE; key++) {
                const floats<4> weights = shared->weights[key][down];
                UNROLL
                for (int run = 0; run < SLICE / 64; run++) {
                    const floats<4> values = shared->keys_or_values[key][across + 16 * run];
                    UNROLL
                    for (int n = 0; n < 16; n++) {
                        float &sum = sums[n / 4][slice * SLICE / 64 + run][n % 4];
                        sum = fmaf(weights[n / 4], values[n % 4], sum);
                    }
                }
            }
        }
    }

    UNROLL
    for (int i = 0; i < 4; i++) {
        const int row = first_row + 4 * down + i;
        states[i].total = sum_over<16>(states[i].total);
        ENDING.close(states[i], ENDING.sink_of(head), batch, row, head, across == 0 && row < rows);
        UNROLL
        for (int run = 0; run < VALUE_WIDTH / 64; run++) {
            UNROLL
            for (int n = 0; n < 4; n++)
                sums[i][run][n] = states[i].normalized(sums[i][run][n]);
            out[batch].row(row, head).store(4 * (across + 16 * run), row < rows ? VALUE_DIM : 0,
                                            sums[i][run]);
        }
    }
}
