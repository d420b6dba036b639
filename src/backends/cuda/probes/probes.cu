// Kernels that exercise the device itself: see `enum probe` in runtime/backend.h.
#include "common/mma.cuh"

#define PROBE_PARAMETERS TENSOR(SOURCE) source, TENSOR(TARGET) target, i64 count

// Makes a result count, so that the compiler keeps the work, without the cost of storing it.
inline void keep(TENSOR(TARGET) target, u32 bits) {
    if (bits == 0x9e3779b9 && target.data)
        *(u16 *)target.data = 1;
}

KERNEL probe_empty(PROBE_PARAMETERS) {
    start_next_kernel();
    wait_for_previous_kernel();
}

// Each block reads 4 × THREADS of the `count` 16-byte vectors.
KERNEL probe_read(PROBE_PARAMETERS) {
    start_next_kernel();
    wait_for_previous_kernel();
    uint4 words[4];
    UNROLL
    for (int i = 0; i < 4; i++) {
        i64 index = (i64(blockIdx.x) * 4 + i) * THREADS + threadIdx.x;
        words[i] = load_once((const uint4 *)source.data + min(index, count - 1));
    }
    u32 bits = 0;
    UNROLL
    for (int i = 0; i < 4; i++)
        bits ^= words[i].x ^ words[i].y ^ words[i].z ^ words[i].w;
    keep(target, bits);
}

// `count` rounds of 256 multiply-adds in each thread.
KERNEL probe_f32_rate(PROBE_PARAMETERS) {
    wait_for_previous_kernel();
    float chains[8], factor = 1.0f / count;
    UNROLL
    for (int i = 0; i < 8; i++)
        chains[i] = threadIdx.x + i;
    for (int round = 0; round < int(count); round++) {
        UNROLL
        for (int i = 0; i < 256; i++)
            chains[i % 8] = fmaf(chains[i % 8], factor, 1.5f);
    }
    UNROLL
    for (int i = 0; i < 8; i++)
        keep(target, __float_as_uint(chains[i]));
}

// `count` rounds, each of 16 × 64 × 64 multiply-adds for each warp.
KERNEL probe_tensor_rate(PROBE_PARAMETERS) {
    wait_for_previous_kernel();
    floats<4> sums[8] = {};
    const vector<u32, 4> a = {threadIdx.x, threadIdx.x, threadIdx.x, threadIdx.x};
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    // On Hopper only the warpgroup instruction reaches the full rate.
    __shared__ alignas(128) u32 b[64 * 16 / 2];
    for (int i = threadIdx.x; i < 64 * 16 / 2; i += THREADS)
        b[i] = 0;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    const u64 descriptor =
        __cvta_generic_to_shared(b) >> 4 | u64(128 >> 4) << 16 | u64(256 >> 4) << 32;
#define FOUR(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define ALL_SUMS FOUR(0), FOUR(1), FOUR(2), FOUR(3), FOUR(4), FOUR(5), FOUR(6), FOUR(7)
    for (int round = 0; round < int(count); round++) {
        asm volatile("wgmma.fence.sync.aligned;" : ALL_SUMS);
        UNROLL
        for (int i = 0; i < 4; i++)
            asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "
                         "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
                         "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, "
                         "%30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 0;"
                         : ALL_SUMS
                         : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor));
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                     : ALL_SUMS);
    }
#else
    for (int round = 0; round < int(count); round++) {
        UNROLL
        for (u32 i = 0; i < 32; i++)
            mma<bf16>(sums[i % 8], a, {i % 8, i % 8});
    }
#endif
    UNROLL
    for (int i = 0; i < 8; i++)
        keep(target, __float_as_uint(sums[i][0]));
}

// A block takes all of a multiprocessor's shared memory, which is `count` 16-byte vectors.
KERNEL probe_dirty(PROBE_PARAMETERS) {
    extern __shared__ uint4 everything[];
    wait_for_previous_kernel();
    for (int i = threadIdx.x; i < count; i += THREADS)
        asm volatile("st.shared.v4.u32 [%0], {%1, %1, %1, %1};" ::"r"(
                         u32(__cvta_generic_to_shared(everything + i))),
                     "r"(0xffffffff));
}

// Copies `count` 16-bit words, late enough that a kernel which does not wait will miss them.
KERNEL probe_late_copy(PROBE_PARAMETERS) {
    start_next_kernel();
    wait_for_previous_kernel();
    for (i64 start = clock64(); clock64() - start < 50000;)
        __nanosleep(1000);
    for (i64 i = i64(blockIdx.x) * THREADS + threadIdx.x; i < count; i += i64(gridDim.x) * THREADS)
        ((u16 *)target.data)[i] = ((const u16 *)source.data)[i];
}
