// A chain of ops as one kernel, with a block on each multiprocessor. A launch for each op would
// cost more than a small model's weights do. Here the weights stream through ring.cuh whatever the
// activations do, and those pass through mail.cuh. KINDS lists the namespaces of stage.cuh.
//
// Three groups of warps walk the stages, each at its own pace. One fetches. One computes. One turns
// a product's sums into outputs and sends them, while the second is already preparing the next
// stage.
//
// Each stage's code runs once a layer, so its length counts even where its arithmetic would not. On
// an H200 an instruction takes 1 cycle to fetch while a loop is within 32 KiB, 2.8 within 128 KiB,
// and 5.9 beyond. A layer's code, of all three groups, should therefore stay under 7,000.
//
// Blocks wait for each other, so none may wait for one that has no multiprocessor yet. They
// therefore begin with a roll call, and those that answer it in time share all of the work.
#include "resident/stage.cuh"

// It is all zeros between launches, but for `half`.
struct launch_state {
    u32 roll; // how many blocks have come; once it is CLOSED, from bit 16 on how many count
    u32 left;
    u32 half; // of the mail
};

// A result that may not go to its tensor until no block reads what was there.
struct deferred_copy {
    char *target;
    u32 mail, count;
    enum : u32 { F32, F16, BF16 } type;
};

constexpr u32 CLOSED = 1u << 31;

inline u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Returns how many blocks take part. The fewer have come, the longer the work would take them, and
// the longer they wait for more.
inline u32 close_roll(u32 *roll) {
    constexpr u64 LEAST_WAIT_NS = 20'000, WAIT_AT_HALF_NS = 200'000;
    for (const u64 start = nanoseconds();;) {
        const u32 seen = *(volatile u32 *)roll;
        if (seen & CLOSED)
            return (seen & ~CLOSED) >> 16;
        if (seen == gridDim.x)
            return seen;
        if ((nanoseconds() - start) * seen >
            LEAST_WAIT_NS * seen + WAIT_AT_HALF_NS * (gridDim.x - seen))
            atomicCAS(roll, seen, CLOSED | seen << 16 | seen);
    }
}

// Stages pass through shared memory too, since each load of an argument would else wait for L2.
inline void start_describing(const char *stages, u32 index) {
    const u32 slot = index % STAGE_SLOTS;
    block_shared->done[slot].wait(index / STAGE_SLOTS % 2 ^ 1); // the first turn passes at once
    if (is_elected()) {
        block_shared->described[slot].arrive_expecting(STAGE_BYTES);
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1], %2, [%3];" ::"r"(shared_address(block_shared->stages[slot])),
                     "l"(stages + index * STAGE_BYTES), "n"(STAGE_BYTES),
                     "r"(shared_address(&block_shared->described[slot]))
                     : "memory");
    }
}

inline const stage &enter_stage(u32 index) {
    block_shared->described[index % STAGE_SLOTS].wait(index / STAGE_SLOTS % 2);
    return *(const stage *)block_shared->stages[index % STAGE_SLOTS];
}

inline void leave_stage(u32 index) {
    block_shared->done[index % STAGE_SLOTS].arrive();
}

// clang-format off
#define FETCH(number) case number: kind_##number::fetch(self, place, ring); break;
#define RUN(number) case number: kind_##number::run(self, state); break;
#define CONCLUDE(number) case number: kind_##number::conclude(self, state); break;
#define TAKE_INPUT(number) kind_##number::take_input(self, state); break;
#define END_INPUT(number) kind_##number::end_input(self, state); break;
// clang-format on

inline void take_input_of(const stage &self, block_state &state) {
    switch (self.kind) { INPUT_CASES(TAKE_INPUT) }
}

inline void end_input_of(const stage &self, block_state &state) {
    switch (self.kind) { INPUT_CASES(END_INPUT) }
}

inline void fetch_all(const char *stages, int count, const block_place &place) {
    constexpr int AHEAD = 2;
    const bool describes = own_warp() == COMPUTING_WARPS;
    fetcher ring;
#pragma unroll 1
    for (int index = -AHEAD; index < count; index++) {
        if (describes && index + AHEAD < count)
            start_describing(stages, index + AHEAD);
        if (index < 0)
            continue;
        const stage &self = enter_stage(index);
        ring.stream = {};
        switch (self.kind) { KINDS(FETCH) }
        leave_stage(index);
        ring.stream.fetch(ring, place.blocks);
    }
}

template <bool FINISHES>
void run_all(int count, block_state &state) {
#pragma unroll 1
    for (int index = 0; index < count; index++) {
        const stage &self = enter_stage(index);
        if constexpr (FINISHES) {
            switch (self.kind) { KINDS(CONCLUDE) }
        } else {
            __builtin_assume(threadIdx.x < COMPUTING_THREADS);
            switch (self.running_kind) { RUNNING_KINDS(RUN) }
        }
        leave_stage(index);
    }
}

inline void make_copies(const deferred_copy *copies, int count, const float *mail) {
#pragma unroll 1
    for (const deferred_copy *next = copies; next < copies + count; next++) {
        const deferred_copy copy = *next;
#pragma unroll 4
        for (u32 i = threadIdx.x; i < copy.count; i += COMPUTING_THREADS) {
            const float value = __ldcg(mail + copy.mail + i);
            if (copy.type == deferred_copy::F32)
                ((float *)copy.target)[i] = value;
            else
                ((u16 *)copy.target)[i] =
                    copy.type == deferred_copy::F16 ? f16::narrow(value) : bf16::narrow(value);
        }
    }
}

// Whether all other blocks have left, and what they wrote can be seen.
inline bool is_last_to_leave(launch_state *launch) {
    meet_finishing_warps();
    if (threadIdx.x == 0) {
        u32 earlier;
        asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                     : "=r"(earlier)
                     : "l"(&launch->left)
                     : "memory");
        block_shared->is_last = earlier == gridDim.x - 1;
    }
    wait_for_computing_warps();
    return block_shared->is_last;
}

// The copies follow the stages, and the scratch follows the two halves of the mail.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    resident(launch_state *launch, const char *stages, int count, float *mail, u32 half_values,
             int copy_count) {
    start_next_kernel();
    start_ring();
    if (threadIdx.x == 0) {
        block_shared->rank = atomicAdd(&launch->roll, 1) & 0xffff;
        wait_for_previous_kernel();
        block_shared->blocks = close_roll(&launch->roll);
    }
    const u32 half = launch->half;
    wait_for_previous_kernel();
    __syncthreads();
    const block_place place = {int(block_shared->rank), int(block_shared->blocks),
                               mail + half * half_values};
    const int own_count = place.rank < place.blocks ? count : 0;

    block_state state = {place, mail + (1 - half) * half_values, mail + 2 * half_values};
    if (const int warp = own_warp(); warp >= COMPUTING_WARPS) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
        if (warp < COMPUTING_WARPS + RING_WARPS)
            return fetch_all(stages, own_count, place);
        run_all<true>(own_count, state);
        return meet_finishing_warps();
    }
    asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    run_all<false>(own_count, state);
    if (!is_last_to_leave(launch))
        return;
    make_copies((const deferred_copy *)(stages + count * STAGE_BYTES), copy_count, state.mail);
    if (threadIdx.x == 0)
        *launch = {0, 0, 1 - half};
}
