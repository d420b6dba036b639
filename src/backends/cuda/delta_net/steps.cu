// The delta rule a row at a time, with the state in registers, and with the convolution and the
// gated norm if the call has them. When decoding it is all latency, so the state and the weights
// are fetched while the product before it is still running.
//
// A block takes COLUMNS columns of one head of one sequence. Each row goes so:
//   1. A thread for each channel convolves q, k and the block's part of v into shared memory.
//   2. LANES lanes of a warp share 4 columns, and sum kᵀS and qᵀS of the old state, with the
//      lengths of q and k, in one round of shuffles. The result follows without the new state.
//   3. The warps post their squares to every block of the head, and update the state meanwhile.
//
// The blocks that share a head of q and k are a CLUSTER. Its barrier gathers the squares, and keeps
// the convolution's state from being replaced before they have all read it.
#include "common/hopper.cuh"
#include "delta_net/heads.cuh"
#include "delta_net/taps.cuh"

constexpr int WARPS = THREADS / WARP, QUADS = WARP / LANES, COLUMNS = WARPS * QUADS * 4;
constexpr int SLICES = ceil_div(VALUE_DIM, COLUMNS), RUNS = ceil_div(KEY_DIM, 4 * LANES);
constexpr int KEYS = RUNS * 4 * LANES, CHANNELS = 2 * KEYS + COLUMNS; // with zeros after each part
constexpr int TURNS = ceil_div(CHANNELS, THREADS);

// Over the lanes that share columns. Those that are neighbours in memory are neighbours in the
// warp.
inline float sum_over_keys(float value) {
    UNROLL
    for (int distance = WARP / 2; distance >= QUADS; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

inline void arrive() {
#if CLUSTER > 1
    asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
#endif
}

inline void wait_for_arrivals() {
#if CLUSTER > 1
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
#else
    __syncthreads();
#endif
}

// To the same place in a block of the cluster.
inline void post(int block, float *place, float value) {
#if CLUSTER > 1
    asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(address_in(block, place)), "f"(value)
                 : "memory");
#else
    *place = value;
#endif
}

// A thread's values of the state: runs of 4 keys, of 4 columns.
struct state_share {
    floats<4> values[RUNS][4];

    static int key(int run, int i = 0) {
        return (run * LANES + threadIdx.x % WARP / QUADS) * 4 + i;
    }

    template <class pool>
    void load(const pool &state, int slot, int head, int column) {
        UNROLL
        for (int i = 0; i < 4 * RUNS; i++) {
            const int own = key(i / 4, i % 4);
            const bool is_there = slot != NO_SLOT && (KEYS == KEY_DIM || own < KEY_DIM);
            values[i / 4][i % 4] =
                state[slot].row(head, own).template load<4>(column, is_there ? VALUE_DIM : 0);
        }
    }

    template <class pool>
    void keep(const pool &state, int slot, int head, int column) const {
        if (slot == NO_SLOT)
            return;
        UNROLL
        for (int i = 0; i < 4 * RUNS; i++)
            if (KEYS == KEY_DIM || key(i / 4, i % 4) < KEY_DIM)
                state[slot]
                    .row(head, key(i / 4, i % 4))
                    .store(column, VALUE_DIM, values[i / 4][i % 4]);
    }

    void update(float decay, const float *k, const floats<4> &deltas) {
        UNROLL
        for (int run = 0; run < RUNS; run++) {
            const floats<4> keys = (const floats<4> &)k[key(run)];
            UNROLL
            for (int i = 0; i < 16; i++) {
                float &value = values[run][i / 4][i % 4];
                value = fmaf(keys[i / 4], deltas[i % 4], decay * value);
            }
        }
    }
};

// Of q and k as they come, and the state as it was.
struct products {
    float qq = 0, kk = 0, qk = 0;
    floats<4> q_state = {}, k_state = {};

    products(const float *q, const float *k, const state_share &state) {
        UNROLL
        for (int run = 0; run < RUNS; run++) {
            const floats<4> queries = (const floats<4> &)q[state.key(run)];
            const floats<4> keys = (const floats<4> &)k[state.key(run)];
            UNROLL
            for (int i = 0; i < 4; i++) {
                qq = fmaf(queries[i], queries[i], qq);
                kk = fmaf(keys[i], keys[i], kk);
                qk = fmaf(queries[i], keys[i], qk);
                UNROLL
                for (int j = 0; j < 4; j++) {
                    q_state[j] = fmaf(queries[i], state.values[run][i][j], q_state[j]);
                    k_state[j] = fmaf(keys[i], state.values[run][i][j], k_state[j]);
                }
            }
        }
        qq = sum_over_keys(qq);
        kk = sum_over_keys(kk);
        qk = sum_over_keys(qk);
        UNROLL
        for (int j = 0; j < 4; j++) {
            q_state[j] = sum_over_keys(q_state[j]);
            k_state[j] = sum_over_keys(k_state[j]);
        }
    }
};

// What a thread reads of one row.
struct row_inputs {
    float x[TURNS], alpha, beta, gate;
    int slot;
};

// The channel of qkv at a place in shared memory, or −1.
inline int channel_at(int place, const head_place &at, int slice) {
    const int column = slice * COLUMNS + place - 2 * KEYS;
    if (place >= 2 * KEYS)
        return place < CHANNELS && column < VALUE_DIM ? at.v + column : -1;
    return place % KEYS < KEY_DIM ? (place < KEYS ? at.q : at.k) + place % KEYS : -1;
}

extern "C" __global__ void __launch_bounds__(THREADS)
#if CLUSTER > 1
    __cluster_dims__(CLUSTER, 1, 1)
#endif
        delta_steps(SEQUENCE_PARAMETERS, TENSOR(QKV) qkv, TENSOR(CONV_WEIGHT) conv_weight,
                    TENSOR(CONV_STATE) conv_state, TENSOR(ALPHA) alpha, TENSOR(BETA) beta,
                    TENSOR(DECAY_SCALE) decay_scale, TENSOR(DECAY_BIAS) decay_bias,
                    TENSOR(STATE) state, TENSOR(OUT) out, TENSOR(GATE) gate,
                    TENSOR(NORM_WEIGHT) norm_weight, int key_heads, float q_scale, float norm_eps,
                    int constants_settled) {
    __shared__ alignas(16) float channels[2][CHANNELS]; // q, k and v; rows take turns
    __shared__ alignas(16) float squares[2][SLICES * WARPS];
    const sequence_list sequences = SEQUENCE_LIST;
    const int slice = blockIdx.x % SLICES, owner = blockIdx.x / (SLICES * SHARING);
    const int sequence = owner / key_heads, lane = threadIdx.x % WARP;
    const head_place at(owner % key_heads, blockIdx.x / SLICES % SHARING, key_heads);
    const int place = (threadIdx.x / WARP * QUADS + lane % QUADS) * 4,
              column = slice * COLUMNS + place;
    const int written = lane / QUADS % 4; // which of its 4 results a lane finishes
    const bool writes = lane / QUADS < 4 && column + written < VALUE_DIM;

    start_next_kernel();
    if (CLUSTER > 1) // a block must have started before another posts to it
        arrive();
    if (!constants_settled)
        wait_for_previous_kernel();
    sequence_span span = sequences[sequence];
    state_share own;
    own.load(state, span.read_slot, at.head, column);
    channel_taps taps[TURNS];
    int channel[TURNS];
    UNROLL
    for (int i = 0; i < TURNS; i++) {
        channel[i] = channel_at(i * THREADS + threadIdx.x, at, slice);
        if (conv_weight.present) {
            taps[i].load_weights(conv_weight, max(channel[i], 0));
            taps[i].load_history(conv_state, channel[i] < 0 ? NO_SLOT : span.read_slot, channel[i]);
        }
    }
    const float scale = decay_scale.row()[at.head], bias = decay_bias.row()[at.head];
    const float weight = norm_weight.present && writes ? norm_weight.row()[column + written] : 1;
    if (CLUSTER > 1)
        wait_for_arrivals();
    wait_for_previous_kernel();

    auto fetch = [&](int row) {
        row_inputs next = {};
        if (row >= span.end)
            return next;
        UNROLL
        for (int i = 0; i < TURNS; i++)
            next.x[i] = channel[i] < 0 ? 0 : qkv.row(0, row)[channel[i]];
        next.alpha = alpha.row(0, row)[at.head];
        next.beta = beta.row(0, row)[at.head];
        next.gate = gate.present && writes ? gate.row(row, at.head)[column + written] : 0;
        next.slot = row_slots.present ? int(row_slots.row()[row]) : NO_SLOT;
        return next;
    };
    auto keep_history = [&](int slot) {
        UNROLL
        for (int i = 0; i < TURNS; i++)
            if (conv_state.present && channel[i] >= 0 &&
                (i * THREADS + threadIdx.x >= 2 * KEYS || (slice == 0 && at.sharer == 0)))
                taps[i].keep_history(conv_state, slot, channel[i]);
    };

    // Without the loop it takes 96 registers, not 165, and leaves room for the products around it.
    row_inputs next = fetch(span.first);
    for (int row = span.first; row < span.end; row++) {
        const row_inputs now = next;
        if (!HAS_ONE_ROW)
            next = fetch(row + 1);
        float *q = channels[row % 2], *k = q + KEYS, *v = k + KEYS;
        UNROLL
        for (int i = 0; i < TURNS; i++) {
            const float value = conv_weight.present ? taps[i].advance(now.x[i]) : now.x[i];
            if (i * THREADS + threadIdx.x < CHANNELS)
                q[i * THREADS + threadIdx.x] = channel[i] < 0 ? 0 : value;
        }
        const float decay = expf(log_of_decay(now.alpha, scale, bias)), rate = rate_of(now.beta);
        const float gain = gate.present ? weight * silu_of(now.gate) : 1;
        const int row_slot = sequences.in_pool(now.slot, span.was_clamped);
        __syncthreads();

        const products sums(q, k, own);
        const float of_k = rsqrtf(sums.kk + L2_EPS), of_q = q_scale * rsqrtf(sums.qq + L2_EPS);
        floats<4> deltas;
        float result = 0, square = 0;
        UNROLL
        for (int j = 0; j < 4; j++) {
            deltas[j] = rate * fmaf(-decay, of_k * sums.k_state[j], v[place + j]) * of_k;
            const float value = of_q * fmaf(sums.qk, deltas[j], decay * sums.q_state[j]);
            square = fmaf(value, value, square);
            result = j == written ? value : result;
        }
        if (gate.present) {
            square = sum_over<QUADS>(square);
            if (lane < SLICES)
                post(at.sharer * SLICES + lane,
                     &squares[row % 2][slice * WARPS + threadIdx.x / WARP], square);
        }
        arrive();
        own.update(decay, k, deltas);
        own.keep(state, row_slot, at.head, column);
        own.keep(state, row + 1 == span.end ? span.write_slot : NO_SLOT, at.head, column);
        if (gate.present || CLUSTER > 1)
            wait_for_arrivals();

        if (gate.present) {
            float total = 0;
            UNROLL
            for (int i = 0; i < SLICES * WARPS; i++)
                total += squares[row % 2][i];
            result = result * rsqrtf(fmaf(total, 1.0f / VALUE_DIM, norm_eps)) * gain;
        }
        if (writes)
            out.row(row, at.head).set(column + written, result);
        keep_history(row_slot);
        if (HAS_ONE_ROW)
            break;
    }
    keep_history(span.write_slot);
    for (int row = span.end; row < sequences.padded_end(sequence, span) && writes; row++)
        out.row(row, at.head).set(column + written, 0.0f);
    if (span.was_clamped)
        *clamped = 1;
}
