// A resident block's shared memory, and the ring in it through which all weights pass.
//
// The fetching warps walk the stages ahead of the others, and never wait for an activation. Both
// sides ask for the same chunks in the same order, so each works out for itself where a chunk lies.
#pragma once

#include "common/hopper.cuh"
#include "common/reduce.cuh"

// A block's warps, in this order.
constexpr int COMPUTING_WARPS = 8, RING_WARPS = 2, FINISHING_WARPS = 2;
constexpr int COMPUTING_THREADS = COMPUTING_WARPS * WARP,
              FINISHING_THREADS = FINISHING_WARPS * WARP;
constexpr u32 STAGE_SLOTS = 8;
constexpr u32 RING_SLOTS = WARP; // chunks at a time
constexpr u32 BYTES_IN_FLIGHT = 64 << 10;

struct block_memory {
    alignas(1024) char work[WORK_BYTES]; // a stage's own, until its last barrier
    barrier filled[RING_SLOTS], emptied[RING_SLOTS];
    barrier described[STAGE_SLOTS], done[STAGE_SLOTS];
    u32 rank, blocks, is_last;
    alignas(128) char stages[STAGE_SLOTS][STAGE_BYTES];
    alignas(128) float row[ROW_VALUES];         // what the latest replicated stage gave
    alignas(128) char results[2][RESULT_BYTES]; // of a product's warps, in turns
    alignas(128) char ring[RING_BYTES];
};

extern __shared__ block_memory block_shared[];

template <class T>
T &work_area() {
    static_assert(sizeof(T) <= WORK_BYTES);
    return *(T *)block_shared->work;
}

// Not `bar.sync`, which promises that all the warps wait at the same instruction. Once would do.
// But where warps wait at different barriers, racecheck takes the first reads after one for races,
// unless another has followed it.
template <int NUMBER, int COUNT>
void pass_barrier() {
    asm volatile("barrier.sync %0, %1; barrier.sync %0, %1;" ::"n"(NUMBER), "n"(COUNT) : "memory");
}

inline void wait_for_computing_warps() {
    pass_barrier<15, COMPUTING_THREADS>();
}

inline void meet_finishing_warps() {
    pass_barrier<14, COMPUTING_THREADS + FINISHING_THREADS>();
}

// The same value in all lanes, as the compiler then knows.
inline int own_warp() {
    return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
}

// Of a computing warp, whose range the compiler then knows too.
inline int own_computing_warp() {
    return own_warp() & COMPUTING_WARPS - 1;
}

// A barrier of the block must follow.
inline void start_ring() {
    if (threadIdx.x < RING_SLOTS) {
        block_shared->filled[threadIdx.x].start(RING_WARPS);
        block_shared->emptied[threadIdx.x].start(COMPUTING_THREADS);
        if (threadIdx.x < STAGE_SLOTS) {
            block_shared->described[threadIdx.x].start(1);
            block_shared->done[threadIdx.x].start(THREADS);
        }
        publish_barriers();
    }
}

inline void wait_for_chunk(barrier *barriers, u32 number) {
    barriers[number % RING_SLOTS].wait(number / RING_SLOTS % 2);
}

template <class chunk>
constexpr u32 RING_SIZE_OF = ceil_div(sizeof(chunk), 128) * 128;

struct ring_reader {
    u32 offset = 0, count = 0;

    // Whole lines of 128 bytes, and no more than half of the ring.
    const char *take(u32 bytes) {
        const u32 at = offset + bytes > RING_BYTES ? 0 : offset;
        offset = at + bytes;
        wait_for_chunk(block_shared->filled, count);
        return block_shared->ring + at;
    }

    template <class chunk>
    const chunk &take() {
        static_assert(2 * RING_SIZE_OF<chunk> <= RING_BYTES);
        return *(const chunk *)take(RING_SIZE_OF<chunk>);
    }

    // Every thread arrives. One for each warp is no faster, and racecheck cannot follow it.
    void release() {
        block_shared->emptied[count++ % RING_SLOTS].arrive();
    }
};

// Each fetching warp has one, and copies its share of every chunk. `passed` counts the bytes that
// chunks have taken or skipped, and lane s keeps where the chunk in slot s began by that count.
struct ring_writer {
    u32 offset = 0, passed = 0, own_start = 0;
    u32 count = 0, landed = 0, released = 0;

    u32 bytes_since(u32 number) const {
        return passed - __shfl_sync(ALL_LANES, own_start, number % RING_SLOTS);
    }

    char *reserve(u32 bytes) {
        // Every load of an activation queues behind the weights that are on their way.
        while (landed != count && bytes_since(landed) > BYTES_IN_FLIGHT)
            wait_for_chunk(block_shared->filled, landed++);
        const bool wraps = offset + bytes > RING_BYTES;
        const u32 at = wraps ? 0 : offset, start = passed + (wraps ? RING_BYTES - offset : 0);
        offset = at + bytes;
        passed = start + bytes;
        while (released != count &&
               (count - released == RING_SLOTS || bytes_since(released) > RING_BYTES)) {
            landed += landed == released;
            wait_for_chunk(block_shared->emptied, released++);
        }
        if (threadIdx.x % WARP == count++ % RING_SLOTS)
            own_start = start;
        return block_shared->ring + at;
    }

    template <class chunk>
    chunk &reserve() {
        return *(chunk *)reserve(RING_SIZE_OF<chunk>);
    }

    // By one lane, for all that its warp copies of the latest chunk, before or after.
    void announce(int bytes) const {
        block_shared->filled[(count - 1) % RING_SLOTS].arrive_expecting(bytes);
    }

    // Weights leave L2 first, so that the mail, the KV cache and the code stay there.
    void copy(void *target, const void *source, int bytes) const {
        u64 policy;
        asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(target)),
                     "l"(source), "r"(bytes),
                     "r"(shared_address(&block_shared->filled[(count - 1) % RING_SLOTS])),
                     "l"(policy)
                     : "memory");
    }
};
