// Hopper's asynchronous units (sm_90a): barriers that count bytes, the copy engine, warpgroup
// matrix products, and clusters of blocks.
#pragma once

#include "common/tensor.cuh"

inline u32 shared_address(const void *pointer) {
    return __cvta_generic_to_shared(pointer);
}

// Orders nothing but the starting of barriers: see publish_barriers.
inline void cluster_barrier() {
    asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                     : "memory");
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

    // At this barrier's twin in a block of the cluster, which may be this one.
    void arrive_in(int block) {
        asm volatile(
            "{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
            "  mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(shared_address(this)),
            "r"(block)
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

// Makes barriers that were just started visible to the copy engine and to the cluster.
inline void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::
                     : "memory");
}

// What dispatch_tile_map passes: a tensor of three axes, and the size of the boxes to copy from it.
struct alignas(64) tile_map {
    u64 opaque[16];

    void prefetch() const {
        asm volatile("prefetch.tensormap [%0];" ::"l"(this));
    }

    // Starts copying a box, with zeros for what lies outside the tensor, to the same place in each
    // block of the bit mask `blocks`; to this block alone if SHARED is false.
    template <bool SHARED>
    void copy(void *target, barrier &arrived, int inner, int outer, int batch, u16 blocks) const {
#define COPY "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define OPERANDS                                                                                   \
    "r"(shared_address(target)), "l"(this), "r"(inner), "r"(outer), "r"(batch),                    \
        "r"(shared_address(&arrived)), "h"(blocks)
        if constexpr (SHARED)
            asm volatile(COPY ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::OPERANDS
                         : "memory");
        else
            asm volatile(COPY " [%0], [%1, {%2, %3, %4}], [%5];" ::OPERANDS : "memory");
#undef COPY
#undef OPERANDS
    }
};

// How wgmma finds an operand in lines of 128 swizzled bytes, 64 lines to a panel.
inline u64 operand_descriptor(const void *start) {
    constexpr u64 PANEL_BYTES = 8192, EIGHT_LINES_BYTES = 1024, SWIZZLE_128 = 1;
    return (shared_address(start) & 0x3ffff) >> 4 | PANEL_BYTES >> 4 << 16 |
           EIGHT_LINES_BYTES >> 4 << 32 | SWIZZLE_128 << 62;
}

enum class a_operand { ALONG_K, ACROSS, IN_REGISTERS };

template <class T, int N, a_operand A, bool B_ACROSS>
void wgmma_any(floats<4> (&sums)[N / 8], const vector<u32, 4> &a, u64 a_descriptor, u64 b,
               int keeps_sums) {
    // The instruction names every register, so each width has to be spelled out.
    // clang-format off
#define SUMS_8(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define SUMS_32(i) SUMS_8(i), SUMS_8(i + 1), SUMS_8(i + 2), SUMS_8(i + 3)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 4)
#define TEN(n) ",%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9"
#define BELOW_10 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9"
#define BELOW_60 BELOW_10 TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)
#define WGMMA_ASM(TYPE, WIDTH, SUMS, KEEP, OPERANDS, ...)                                          \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #KEEP ", 0;"                             \
                 "  wgmma.mma_async.sync.aligned.m64n" #WIDTH "k16.f32." TYPE "." TYPE             \
                 "  {" SUMS "}, " OPERANDS "; }"                                                   \
                 : __VA_ARGS__                                                                     \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(a_descriptor), "l"(b),          \
                   "r"(keeps_sums), "n"(int(A)), "n"(int(B_ACROSS)))
#define WGMMA_OF(TYPE, WIDTH, SUMS, A0, A1, A2, A3, AD, B, KEEP, AA, BA, ...)                      \
    if constexpr (N == WIDTH && is_same<T, TYPE> && A == a_operand::IN_REGISTERS)                  \
        WGMMA_ASM(#TYPE, WIDTH, SUMS, KEEP, "{%" #A0 ",%" #A1 ",%" #A2 ",%" #A3 "}, %" #B          \
                  ", keep, 1, 1, %" #BA, __VA_ARGS__);                                             \
    else if constexpr (N == WIDTH && is_same<T, TYPE>)                                             \
        WGMMA_ASM(#TYPE, WIDTH, SUMS, KEEP, "%" #AD ", %" #B ", keep, 1, 1, %" #AA ", %" #BA,      \
                  __VA_ARGS__)
#define WGMMA(...) WGMMA_OF(bf16, __VA_ARGS__); WGMMA_OF(f16, __VA_ARGS__)
    WGMMA(32, BELOW_10 ",%10,%11,%12,%13,%14,%15", 16, 17, 18, 19, 20, 21, 22, 23, 24, SUMS_32(0));
    WGMMA(64, BELOW_10 TEN(1) TEN(2) ",%30,%31", 32, 33, 34, 35, 36, 37, 38, 39, 40, SUMS_64(0));
    WGMMA(128, BELOW_60 ",%60,%61,%62,%63", 64, 65, 66, 67, 68, 69, 70, 71, 72, SUMS_64(0), SUMS_64(8));
    WGMMA(192, BELOW_60 TEN(6) TEN(7) TEN(8) ",%90,%91,%92,%93,%94,%95",
          96, 97, 98, 99, 100, 101, 102, 103, 104, SUMS_64(0), SUMS_64(8), SUMS_64(16));
    WGMMA(256, BELOW_60 TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127",
          128, 129, 130, 131, 132, 133, 134, 135, 136, SUMS_64(0), SUMS_64(8), SUMS_64(16), SUMS_64(24));
    // clang-format on
}

// Starts sums = a · b, plus the sums if `keeps_sums`, for 64 × N outputs and 16 of k. Each warp has
// 16 of the rows, and holds each 8 columns of them as mma.cuh describes. An operand is ACROSS if
// its lines do not run along k.
template <class T, int N, bool A_ACROSS, bool B_ACROSS>
void wgmma(floats<4> (&sums)[N / 8], u64 a, u64 b, int keeps_sums) {
    wgmma_any<T, N, (A_ACROSS ? a_operand::ACROSS : a_operand::ALONG_K), B_ACROSS>(sums, {}, a, b,
                                                                                   keeps_sums);
}

// The same with `a` in registers, as mma takes it. They must not change until the product has
// ended.
template <class T, int N, bool B_ACROSS>
void wgmma(floats<4> (&sums)[N / 8], const vector<u32, 4> &a, u64 b) {
    wgmma_any<T, N, a_operand::IN_REGISTERS, B_ACROSS>(sums, a, 0, b, true);
}

inline void wgmma_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

inline void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until no more than PENDING of the committed groups are still running.
template <int PENDING>
void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from reading sums before the wait that completes them.
template <int COUNT>
void pin(floats<4> (&sums)[COUNT]) {
    UNROLL
    for (int i = 0; i < 4 * COUNT; i++)
        asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}
