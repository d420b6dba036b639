// delta_net/steps.cu for one row of one sequence, as a stage. An item is a whole head, and each
// computing warp plays one or two ROLES, the warps that the launch has for it.
//
// The head's state passes through the ring, so it is in registers before the row comes. The result
// is sent before the new state is worked out, and that goes back by TMA, since plain stores would
// make the block 2 µs late for the next stages.
#pragma once

#include "delta_net/step.cuh"
#include "resident/stage.cuh"

constexpr int ROLES = SLICES * WARPS / COMPUTING_WARPS;
static_assert(2 * KEY_DIM == COMPUTING_THREADS && SLICES * COLUMNS == VALUE_DIM &&
              VALUE_DIM <= COMPUTING_THREADS && ROLES * COMPUTING_WARPS == SLICES * WARPS);

enum { QKV_INLET, ALPHA_INLET, BETA_INLET, GATE_INLET };

struct delta_call {
    sequence_span span;
    TENSOR(QKV) qkv;
    TENSOR(CONV_WEIGHT) conv_weight;
    TENSOR(CONV_STATE) conv_state;
    TENSOR(ALPHA) alpha;
    TENSOR(BETA) beta;
    TENSOR(DECAY_SCALE) decay_scale;
    TENSOR(DECAY_BIAS) decay_bias;
    TENSOR(STATE) state;
    TENSOR(OUT) out;
    TENSOR(GATE) gate;
    TENSOR(NORM_WEIGHT) norm_weight;
    float q_scale, norm_eps;
    int *clamped;
};

inline delta_call delta_of(DELTA_STEP_PARAMETERS) {
    return {SEQUENCE_LIST[0], qkv,        conv_weight, conv_state, alpha, beta,
            decay_scale,      decay_bias, state,       out,        gate,  norm_weight,
            q_scale,          norm_eps,   clamped};
}

inline head_place head_of(u32 item) {
    return {int(item / SHARING), int(item % SHARING), HEADS / SHARING};
}

// ---- The state ----

// The first of a thread's 4 columns in a role.
inline int column_in(int role) {
    return 4 * ((threadIdx.x / WARP * ROLES + role) * QUADS + threadIdx.x % QUADS);
}

// In the runs of 4 keys that lanes have. The gaps spread those over the banks.
struct head_state {
    static constexpr int COUNT = KEY_DIM / 4, RUN_VALUES = 4 * VALUE_DIM;
    floats<4> runs[COUNT][VALUE_DIM + QUADS];

    // Calls visit(here, in a thread's share) for each 4 values.
    template <class visitor>
    void pair_with(state_share (&own)[ROLES], visitor visit) {
        UNROLL
        for (int i = 0; i < ROLES * RUNS * 4; i++) {
            const int role = i % ROLES, key = i / ROLES % 4, run = i / ROLES / 4;
            visit(runs[state_share::key(run) / 4][(key * VALUE_DIM + column_in(role)) / 4],
                  own[role].values[run][key]);
        }
    }

    // By the fetching warps. It is left as it is if `from` is NULL.
    void fetch(const ring_writer &ring, const float *from) {
        constexpr int OWN = COUNT / RING_WARPS;
        const int first = (own_warp() - COMPUTING_WARPS) * OWN;
        if (!is_elected())
            return;
        ring.announce(from ? OWN * RUN_VALUES * sizeof(float) : 0);
#pragma unroll 1
        for (int run = first; run < first + OWN && from; run++)
            ring.copy(runs[run], from + run * RUN_VALUES, RUN_VALUES * sizeof(float));
    }

    // By one warp. It returns once they are written.
    void store(float *to) const {
        if (is_elected()) {
#pragma unroll 1
            for (int run = 0; run < COUNT; run++)
                asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(
                                 to + run * RUN_VALUES),
                             "r"(shared_address(runs[run])), "n"(RUN_VALUES * sizeof(float))
                             : "memory");
            asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
        }
        __syncwarp();
    }
};

// A finishing warp stores it, and then releases it in place of the first computing one.
struct new_state {
    const head_state *values;
    barrier *emptied;
};

inline void fetch(const stage &self, const block_place &place, ring_writer &ring) {
    if (place.first_item(self) >= HEADS)
        return;
    const delta_call call = with_arguments<delta_of>(self);
    const int slot = call.span.read_slot;
    prefetch_vector(call.decay_scale, HEADS);
    prefetch_vector(call.decay_bias, HEADS);
    prefetch_vector(call.norm_weight, VALUE_DIM);
#pragma unroll 1
    for (int item = place.first_item(self); item < HEADS; item += place.blocks) {
        const head_place at = head_of(item);
        const int first = 8 * (threadIdx.x - COMPUTING_THREADS); // of q, k and v, end to end
        const int channel = first < KEY_DIM       ? at.q + first
                            : first < 2 * KEY_DIM ? at.k + first - KEY_DIM
                                                  : at.v + min(first - 2 * KEY_DIM, VALUE_DIM - 1);
        prefetch(call.conv_weight.row(0, channel).address(0));
        UNROLL
        for (int tap = 0; tap < TAPS - 1 && slot != NO_SLOT; tap++)
            prefetch(call.conv_state.row(slot, tap).address(channel));
        ring.reserve<head_state>().fetch(
            ring, slot == NO_SLOT ? nullptr : call.state[slot].row(at.head, 0).address(0));
    }
}

// ---- The row ----

// What a thread needs of it: a channel of q or k, one of v, the head's two gates, and the gates of
// its results. They are all asked for at once.
struct own_inputs {
    enum { KEY, VALUE, DECAY, RATE, FIRST_GATE, COUNT = FIRST_GATE + ROLES };
    float values[COUNT];
    const float *sent[COUNT];

    template <class row>
    void ask(int i, const float *mail, int index, const row &in_memory, int column) {
        sent[i] = mail + index;
        values[i] = mail ? peek(sent[i]) : sendable(in_memory[column]);
    }

    own_inputs(const stage &self, const block_state &state, const delta_call &call, int head,
               const int (&channels)[2]) {
        UNROLL
        for (int i = KEY; i <= VALUE; i++)
            ask(i, state.find(self.inlets[QKV_INLET]), channels[i], call.qkv.row(), channels[i]);
        ask(DECAY, state.find(self.inlets[ALPHA_INLET]), head, call.alpha.row(), head);
        ask(RATE, state.find(self.inlets[BETA_INLET]), head, call.beta.row(), head);
        UNROLL
        for (int role = 0; role < ROLES; role++) {
            const int column = column_in(role) + column_results::finished();
            ask(FIRST_GATE + role, state.find(self.inlets[GATE_INLET]), head * VALUE_DIM + column,
                call.gate.row(0, head), column);
        }
        await(values, [&](int i) { return sent[i]; });
    }
};

struct delta_memory {
    alignas(16) float q[KEY_DIM], k[KEY_DIM], v[VALUE_DIM];
    alignas(16) float squares[SLICES * WARPS];
};

// The heads that share q and k all read their history. The last of them replaces it, once each of
// the others, which are earlier items, has said that it is done.
inline float *signal_of(const stage &self, const block_state &state, int item) {
    return state.scratch + self.scratch + item;
}

inline void wait_for_sharers(const stage &self, const block_state &state, int item) {
    const int other = threadIdx.x % WARP + 1;
    float signal[] = {other < SHARING ? peek(signal_of(self, state, item - other)) : 0};
    await(signal, [&](int) { return signal_of(self, state, item - other); });
}

inline void run_head(const stage &self, block_state &state, const delta_call &call, int item) {
    delta_memory &memory = work_area<delta_memory>();
    const head_place at = head_of(item);
    const bool has_value = threadIdx.x < VALUE_DIM, is_last_sharer = at.sharer == SHARING - 1;
    const int channels[] = {int(threadIdx.x < KEY_DIM ? at.q : at.k) + int(threadIdx.x % KEY_DIM),
                            at.v + int(threadIdx.x % VALUE_DIM)};
    channel_taps taps[2];
    UNROLL
    for (int i = 0; i < 2; i++) {
        taps[i].load_weights(call.conv_weight, channels[i]);
        taps[i].load_history(call.conv_state, call.span.read_slot, channels[i]);
    }
    const float scale = call.decay_scale.row()[at.head], bias = call.decay_bias.row()[at.head];
    float gains[ROLES];
    UNROLL
    for (int role = 0; role < ROLES; role++) {
        const int column = column_in(role) + column_results::finished();
        gains[role] = call.norm_weight.present ? call.norm_weight.row()[column] : 1;
    }
    state_share own[ROLES] = {};
    head_state &whole = const_cast<head_state &>(state.ring.take<head_state>());
    if (call.span.read_slot != NO_SLOT)
        whole.pair_with(own, [](const floats<4> &stored, floats<4> &held) { held = stored; });

    const own_inputs row(self, state, call, at.head, channels);
    (threadIdx.x < KEY_DIM ? memory.q : memory.k)[threadIdx.x % KEY_DIM] =
        taps[0].advance(row.values[row.KEY]);
    if (const float value = taps[1].advance(row.values[row.VALUE]); has_value)
        memory.v[threadIdx.x] = value;
    const float decay = expf(log_of_decay(row.values[row.DECAY], scale, bias));
    const float rate = rate_of(row.values[row.RATE]);
    wait_for_computing_warps();

    column_results results[ROLES];
    UNROLL
    for (int role = 0; role < ROLES; role++) {
        results[role] = {products(memory.q, memory.k, own[role]), memory.v + column_in(role), decay,
                         rate, call.q_scale};
        gains[role] *= silu_of(row.values[row.FIRST_GATE + role]);
    }
    UNROLL
    for (int role = 0; role < ROLES; role++) {
        const float square = sum_over<QUADS>(results[role].square);
        if (threadIdx.x % WARP == 0)
            memory.squares[threadIdx.x / WARP * ROLES + role] = square;
    }
    wait_for_computing_warps();
    UNROLL
    for (int role = 0; role < ROLES; role++) {
        const int column = column_in(role) + column_results::finished();
        const float result = results[role].normed(memory.squares, call.norm_eps) * gains[role];
        if (threadIdx.x % WARP < 4 * QUADS)
            state.deliver(self.outlets[0], at.head * VALUE_DIM + column, call.span.end ? result : 0,
                          call.out.row(0, at.head), column);
    }

    if (!is_last_sharer && threadIdx.x == 0)
        send(signal_of(self, state, item), 0);
    UNROLL
    for (int role = 0; role < ROLES; role++)
        own[role].update(decay, memory.k, results[role].deltas);
    whole.pair_with(own, [](floats<4> &stored, const floats<4> &held) { stored = held; });
    publish_writes();
    barrier &emptied = block_shared->emptied[state.ring.count++ % RING_SLOTS];
    if (new_state &handed = next_results<new_state>(state); threadIdx.x == 0)
        handed = {&whole, &emptied};
    if (has_value)
        taps[1].keep_history(call.conv_state, call.span.write_slot, channels[1]);
    if (is_last_sharer && SHARING > 1)
        wait_for_sharers(self, state, item);
    if (is_last_sharer)
        taps[0].keep_history(call.conv_state, call.span.write_slot, channels[0]);
    meet_finishing_warps();
    if (threadIdx.x >= WARP)
        emptied.arrive();
    if (is_last_sharer && threadIdx.x + 1 < SHARING)
        reset_mail(signal_of(self, state, item - 1 - threadIdx.x));
}

inline void run(const stage &self, block_state &state) {
    if (state.first_item(self) >= HEADS)
        return;
    const delta_call call = with_arguments<delta_of>(self);
#pragma unroll 1
    for (int item = state.first_item(self); item < HEADS; item += state.blocks)
        run_head(self, state, call, item);
    if (call.span.was_clamped)
        *call.clamped = 1;
}

inline void conclude(const stage &self, block_state &state) {
    if (state.first_item(self) >= HEADS)
        return;
    const delta_call call = with_arguments<delta_of>(self);
    const int slot = call.span.write_slot;
#pragma unroll 1
    for (int item = state.first_item(self); item < HEADS; item += state.blocks) {
        const new_state &handed = next_results<new_state>(state);
        meet_finishing_warps();
        if (own_warp() != COMPUTING_WARPS + RING_WARPS)
            continue;
        if (slot != NO_SLOT)
            handed.values->store(call.state[slot].row(head_of(item).head, 0).address(0));
        handed.emptied->arrive();
    }
}
