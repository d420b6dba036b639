// Hopper's asynchronous units (sm_90a): barriers that count bytes, TMA, and clusters.
#pragma once

#include "common/shared_lines.cuh"

// Of the same place in the shared memory of a block of the cluster, which may be this one.
inline u32 address_in(int block, const void *pointer) {
    u32 address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(shared_address(pointer)), "r"(block));
    return address;
}

// Orders nothing but the starting of barriers, and the leaving of blocks.
inline void cluster_barrier() {
    asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                     : "memory");
}

// True in one lane of a warp, all of which must ask. The compiler then knows that TMA's operands,
// which have to be uniform, need no loop over the lanes.
inline bool is_elected() {
    u32 elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}

// A phase ends when all its arrivals, and all the bytes that they announced, have come.
struct alignas(8) barrier {
    u64 state;

    void start(int arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)),
                     "r"(arrivals));
    }

    void arrive() {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }

    void arrive_expecting(int bytes) {
        asm volatile(
            "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)),
            "r"(bytes)
            : "memory");
    }

    // At this barrier's twin in a block of the cluster.
    void arrive_in(int block) {
        asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in(block, this))
                     : "memory");
    }

    // For the end of the phase whose number has this parity.
    void wait(u32 parity) {
        u32 ended;
        do
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; "
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(ended)
                         : "r"(shared_address(this)), "r"(parity)
                         : "memory");
        while (!ended);
    }
};

// Whole 16-byte pieces.
inline void start_bulk_copy(void *target, const void *source, int bytes, barrier &arrived) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(shared_address(target)),
                 "l"(source), "r"(bytes), "r"(shared_address(&arrived))
                 : "memory");
}

// Lets TMA and wgmma see what this thread has written to shared memory.
inline void publish_writes() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Makes barriers that were just started visible to TMA and to the cluster.
inline void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    publish_writes();
}

// Where a producer or a consumer is in a ring.
template <int SIZE>
struct ring_position {
    int stage = 0;
    u32 parity = 0;

    void advance() {
        parity ^= ++stage == SIZE;
        stage = stage == SIZE ? 0 : stage;
    }

    void skip(u32 count) {
        parity ^= (stage + count) / SIZE % 2;
        stage = (stage + count) % SIZE;
    }
};

// Stages of shared memory that one thread has filled in turn, and that others use and then release.
template <class contents, int SIZE>
struct ring {
    using position = ring_position<SIZE>;
    contents stages[SIZE];
    barrier filled[SIZE], emptied[SIZE];

    // A barrier of the block, or of the cluster, must follow.
    void start(int releases, int fillers = 1) {
        if (threadIdx.x < SIZE) {
            filled[threadIdx.x].start(fillers);
            emptied[threadIdx.x].start(releases);
            publish_barriers();
        }
    }

    contents &wait_until_empty(position at) {
        emptied[at.stage].wait(at.parity ^ 1); // the first turn passes at once
        return stages[at.stage];
    }

    contents &wait_until_filled(position at) {
        filled[at.stage].wait(at.parity);
        return stages[at.stage];
    }
};

// What dispatch_tile_map passes: a tensor of lines, and the size of the boxes to copy from it.
struct alignas(64) tile_map {
    u64 opaque[16];

    struct corner {
        int along, line, matrix, outer = 0;
    };

    void prefetch() const {
        asm volatile("prefetch.tensormap [%0];" ::"l"(this));
    }

    // Starts copying a box, with zeros for what lies outside the tensor, to the same place in each
    // block of the bit mask `blocks`; to this block alone if SHARED is false.
    template <bool SHARED = false>
    void copy(void *target, barrier &arrived, corner at, u16 blocks = 0) const {
#define COPY(HOW, MASK)                                                                            \
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes" HOW \
                 " [%5], [%0, {%1, %2, %3, %4}], [%6]" MASK ";" ::"l"(this),                       \
                 "r"(at.along), "r"(at.line), "r"(at.matrix), "r"(at.outer),                       \
                 "r"(shared_address(target)), "r"(shared_address(&arrived)), "h"(blocks)           \
                 : "memory")
        if constexpr (SHARED)
            COPY(".multicast::cluster", ", %7");
        else
            COPY("", "");
#undef COPY
    }

    // Starts storing as much of a box as lies inside the tensor, or adding it to what is there.
    template <bool ADDS>
    void store(const void *source, corner at) const {
#define STORE(HOW)                                                                                 \
    asm volatile(HOW ".bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(this), "r"(at.along),       \
                 "r"(at.line), "r"(at.matrix), "r"(at.outer), "r"(shared_address(source))          \
                 : "memory")
        if constexpr (ADDS)
            STORE("cp.reduce.async.bulk.tensor.4d.global.shared::cta.add");
        else
            STORE("cp.async.bulk.tensor.4d.global.shared::cta");
#undef STORE
    }
};

inline void commit_stores() {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Until no more than PENDING of this thread's committed groups are still reading shared memory.
template <int PENDING>
void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}
