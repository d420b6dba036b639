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
#include "delta_net/step.cuh"

constexpr int CHANNELS = 2 * KEYS + COLUMNS; // with zeros after each part
constexpr int TURNS = ceil_div(CHANNELS, THREADS);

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
        delta_steps(DELTA_STEP_PARAMETERS) {
    __shared__ alignas(16) float channels[2][CHANNELS]; // q, k and v; rows take turns
    __shared__ alignas(16) float squares[2][SLICES * WARPS];
    const sequence_list sequences = SEQUENCE_LIST;
    const int slice = blockIdx.x % SLICES, owner = blockIdx.x / (SLICES * SHARING);
    const int sequence = owner / key_heads, lane = threadIdx.x % WARP;
    const head_place at(owner % key_heads, blockIdx.x / SLICES % SHARING, key_heads);
    const int place = (threadIdx.x / WARP * QUADS + lane % QUADS) * 4,
              column = slice * COLUMNS + place;
    const int written = column_results::finished();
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

        const column_results four(products(q, k, own), v + place, decay, rate, q_scale);
        if (gate.present) {
            const float square = sum_over<QUADS>(four.square);
            if (lane < SLICES)
                post(at.sharer * SLICES + lane,
                     &squares[row % 2][slice * WARPS + threadIdx.x / WARP], square);
        }
        arrive();
        own.update(decay, k, four.deltas);
        own.keep(state, row_slot, at.head, column);
        own.keep(state, row + 1 == span.end ? span.write_slot : NO_SLOT, at.head, column);
        if (gate.present || CLUSTER > 1)
            wait_for_arrivals();

        const float result =
            gate.present ? four.normed(squares[row % 2], norm_eps) * gain : four.result;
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
