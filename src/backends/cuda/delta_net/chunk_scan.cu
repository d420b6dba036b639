// The part of chunks.cuh that goes from chunk to chunk. A warp keeps 16 columns of one head's state
// in its registers, transposed, and needs nothing from another warp: every product has the state,
// or a result before it, on the left. The block fetches the next chunk's matrices meanwhile.
//
// Row g of a warp's tiles is its column 2g, and row g + 8 the one after. Of each 16 keys, one tile
// has the even ones and the next the odd ones. So all loads are of two or four neighbours.
#include "common/shared_lines.cuh"
#include "delta_net/chunks.cuh"

constexpr int COLUMNS = THREADS / WARP * 16, SLICES = ceil_div(VALUE_DIM, COLUMNS);
constexpr int KEY_TILES = KEY_DIM / 8, ROW_TILES = CHUNK / 8;

struct stage {
    chunk_keys keys;
    chunk_factors factors;
};

template <class T>
void start_copying(T &target, const T &source) {
    UNROLL
    for (int first = 0; first < sizeof(T) / 16; first += THREADS)
        if (first + THREADS <= sizeof(T) / 16 || first + threadIdx.x < sizeof(T) / 16)
            start_copy(((uint4 *)&target)[first + threadIdx.x],
                       (const uint4 *)&source + first + threadIdx.x);
}

inline floats<4> rounded(const floats<4> &tile) {
    return {to_tf32(tile[0]), to_tf32(tile[1]), to_tf32(tile[2]), to_tf32(tile[3])};
}

// The 16 columns by the chunk's rows.
struct row_tiles {
    floats<4> tiles[ROW_TILES] = {};

    static int row(int tile, int i) {
        return 8 * tile + 2 * (threadIdx.x % 4) + i % 2;
    }

    // this += left · triangleᵀ
    void add_product(const row_tiles &left, chunk_matrix<CHUNK> &triangle) {
        UNROLL
        for (int inner = 0; inner < ROW_TILES; inner++) {
            const floats<4> a = rounded(left.tiles[inner]);
            UNROLL
            for (int tile = inner; tile < ROW_TILES; tile++) {
                const floats<2> b =
                    triangle.at<2>(8 * tile + threadIdx.x % WARP / 4, row(inner, 0));
                mma_tf32(tiles[tile], a, b[0], b[1]);
            }
        }
    }

    void scale_rows(const float *factors) {
        UNROLL
        for (int i = 0; i < 4 * ROW_TILES; i++)
            tiles[i / 4][i % 4] *= factors[row(i / 4, i)];
    }
};

struct state_tiles {
    floats<4> tiles[KEY_TILES];

    static int key(int tile, int i) {
        return tile / 2 * 16 + 4 * (threadIdx.x % 4) + 2 * i + tile % 2;
    }

    void recall(chunk_keys &keys, row_tiles &for_q, row_tiles &for_k) const {
        UNROLL
        for (int pair = 0; pair < KEY_TILES; pair += 2) {
            const floats<4> even = rounded(tiles[pair]), odd = rounded(tiles[pair + 1]);
            UNROLL
            for (int tile = 0; tile < ROW_TILES; tile++) {
                const int row = 8 * tile + threadIdx.x % WARP / 4;
                const floats<4> k = keys.k.at<4>(row, key(pair, 0)),
                                q = keys.q.at<4>(row, key(pair, 0));
                mma_tf32(for_k.tiles[tile], even, k[0], k[2]);
                mma_tf32(for_q.tiles[tile], even, q[0], q[2]);
                mma_tf32(for_k.tiles[tile], odd, k[1], k[3]);
                mma_tf32(for_q.tiles[tile], odd, q[1], q[3]);
            }
        }
    }

    // What a chunk adds is summed apart, as tensor cores truncate, and a state lasts.
    void update(float decay, const row_tiles &deltas, chunk_matrix<KEY_DIM> &k) {
        floats<4> left[ROW_TILES];
        UNROLL
        for (int inner = 0; inner < ROW_TILES; inner++)
            left[inner] = rounded(deltas.tiles[inner]);
        UNROLL
        for (int pair = 0; pair < KEY_TILES; pair += 2) {
            const int column = 8 * pair + threadIdx.x % WARP / 4 * 2;
            floats<4> added[2] = {};
            UNROLL
            for (int inner = 0; inner < ROW_TILES; inner++) {
                const floats<2> first = k.at<2>(row_tiles::row(inner, 0), column);
                const floats<2> second = k.at<2>(row_tiles::row(inner, 1), column);
                mma_tf32(added[0], left[inner], first[0], second[0]);
                mma_tf32(added[1], left[inner], first[1], second[1]);
            }
            UNROLL
            for (int i = 0; i < 8; i++)
                tiles[pair + i / 4][i % 4] =
                    fmaf(decay, tiles[pair + i / 4][i % 4], added[i / 4][i % 4]);
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    delta_scan(SEQUENCE_PARAMETERS, TENSOR(QKV) qkv, TENSOR(STATE) state, TENSOR(OUT) out,
               const chunk_keys *all_keys, const chunk_factors *all_factors, int key_heads) {
    extern __shared__ stage stages[]; // two
    const sequence_list sequences = SEQUENCE_LIST;
    const int owner = blockIdx.x / (SLICES * SHARING), sequence = owner / key_heads;
    const head_place at(owner % key_heads, blockIdx.x / SLICES % SHARING, key_heads);
    const int column = blockIdx.x % SLICES * COLUMNS + threadIdx.x / 4 * 2;
    wait_for_previous_kernel();
    const sequence_span span = sequences[sequence];
    const int first_chunk = sequences.first_piece<CHUNK>(sequence);

    // Starts on a chunk's matrices, and returns its v.
    auto fetch = [&](int index) {
        const int first = span.first + index * CHUNK;
        const i64 place = i64(first_chunk + index) * key_heads + at.key_head;
        row_tiles v;
        if (first >= span.end)
            return v;
        start_copying(stages[index % 2].keys, all_keys[place]);
        start_copying(stages[index % 2].factors, all_factors[place * SHARING + at.sharer]);
        commit_copies();
        UNROLL
        for (int i = 0; i < 2 * ROW_TILES; i++) {
            const int row = first + v.row(i / 2, i);
            const floats<2> pair =
                qkv.row(0, row).load<2>(at.v + column, row < span.end ? at.v + VALUE_DIM : 0);
            v.tiles[i / 2][i % 2] = pair[0];
            v.tiles[i / 2][i % 2 + 2] = pair[1];
        }
        return v;
    };

    row_tiles next_v = fetch(0);
    state_tiles own;
    UNROLL
    for (int i = 0; i < 2 * KEY_TILES; i++) {
        const floats<2> pair = state[span.read_slot]
                                   .row(at.head, own.key(i / 2, i % 2))
                                   .load<2>(column, span.read_slot == NO_SLOT ? 0 : VALUE_DIM);
        own.tiles[i / 2][i % 2] = pair[0];
        own.tiles[i / 2][i % 2 + 2] = pair[1];
    }

    for (int index = 0, first = span.first; first < span.end; index++, first += CHUNK) {
        wait_for_copies<0>();
        __syncthreads();
        row_tiles misses = next_v, results, recalled, deltas;
        next_v = fetch(index + 1);
        chunk_keys &keys = stages[index % 2].keys;
        chunk_factors &factors = stages[index % 2].factors;

        own.recall(keys, results, recalled);
        results.scale_rows(factors.from_start);
        recalled.scale_rows(factors.from_start);
        UNROLL
        for (int i = 0; i < 4 * ROW_TILES; i++)
            misses.tiles[i / 4][i % 4] -= recalled.tiles[i / 4][i % 4];
        deltas.add_product(misses, factors.t);
        results.add_product(deltas, factors.m);
        deltas.scale_rows(factors.to_end);
        own.update(factors.from_start[CHUNK - 1], deltas, keys.k);
        UNROLL
        for (int i = 0; i < 2 * ROW_TILES; i++) {
            const int row = first + results.row(i / 2, i);
            const floats<4> &tile = results.tiles[i / 2];
            out.row(row, at.head)
                .store(column, row < span.end ? VALUE_DIM : 0,
                       floats<2>{tile[i % 2], tile[i % 2 + 2]});
        }
    }
    start_next_kernel();

    UNROLL
    for (int i = 0; i < 2 * KEY_TILES; i++) {
        const floats<4> &tile = own.tiles[i / 2];
        state[span.write_slot]
            .row(at.head, own.key(i / 2, i % 2))
            .store(column, span.write_slot == NO_SLOT ? 0 : VALUE_DIM,
                   floats<2>{tile[i % 2], tile[i % 2 + 2]});
    }
    for (int row = span.end + threadIdx.x % 4; row < sequences.padded_end(sequence, span); row += 4)
        out.row(row, at.head).store(column, VALUE_DIM, floats<2>{});
    if (span.was_clamped)
        *clamped = 1;
}
