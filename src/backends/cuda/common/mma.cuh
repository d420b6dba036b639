// Warp-wide matrix products on tensor cores, for sm_80 and later.
//
// Lane 4g + t holds, two 16-bit values to a register:
//     of A (16 × 16)   rows g, g + 8, g, g + 8 at columns 2t, 2t, 2t + 8, 2t + 8, and the next
//     column of B (16 × 8)    column g at rows 2t and 2t + 8, and the next row
// and of the float32 result (16 × 8): row g at columns 2t and 2t + 1, then row g + 8 likewise.
#pragma once

#include "common/tensor.cuh"

// sums += a · b, in bf16 or f16.
template <class T>
void mma(floats<4> &sums, const vector<u32, 4> &a, const vector<u32, 2> &b) {
#define MMA(TYPE)                                                                                  \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 "                             \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                               \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (is_same<T, bf16>)
        MMA("bf16");
    else
        MMA("f16");
#undef MMA
}

// For 16 columns: `b` is two B operands, and `sums` two results.
template <class T>
void mma_twice(floats<4> *sums, const vector<u32, 4> &a, const vector<u32, 4> &b) {
    mma<T>(sums[0], a, {b[0], b[1]});
    mma<T>(sums[1], a, {b[2], b[3]});
}

// Two floats in one register, rounded to nearest.
template <class T>
u32 round_pair(float first, float second) {
    u32 pair;
    if constexpr (is_same<T, bf16>)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

// Takes the leading 8 bits of precision off two floats as a pair of bf16, and leaves the rest in
// them. Three such terms add up to a float32 exactly, and two to an f16.
inline u32 split_off_pair(float &first, float &second) {
    u32 pair = __byte_perm(__float_as_uint(first), __float_as_uint(second), 0x7632);
    first -= __uint_as_float(pair << 16);
    second -= __uint_as_float(pair & 0xffff0000);
    return pair;
}

// Results leave their registers 16 columns at a time: neighbouring lanes swap a pair, so that each
// has 4 values side by side, from column_of_run() on, of row g or, if `lower`, of row g + 8.
inline floats<4> gather_run(const floats<4> &left, const floats<4> &right, int lower) {
    const bool odd = threadIdx.x % 2;
    floats<4> run;
    UNROLL
    for (int i = 0; i < 2; i++) {
        const float first = left[2 * lower + i], second = right[2 * lower + i];
        const float other = __shfl_xor_sync(0xffffffff, odd ? first : second, 1);
        run[i] = odd ? other : first;
        run[i + 2] = odd ? second : other;
    }
    return run;
}

inline int column_of_run() {
    return threadIdx.x % 2 * 8 + threadIdx.x % 4 / 2 * 4;
}

// sums (16 × 8) += a (16 × 8) · b (8 × 8). Lane 4g + t has of `sums` and of `a` row g at columns 2t
// and 2t + 1, then row g + 8 likewise; and of b rows 2t and 2t + 1 of column g. The instruction
// numbers the inner axis otherwise, which is all the same to a sum. So a result is the next `a`.
inline void mma_tf32(floats<4> &sums, const floats<4> &a, float b_even, float b_odd) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[2])), "r"(__float_as_uint(a[1])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b_even)), "r"(__float_as_uint(b_odd)));
}

// Weights of type STORED, as the type that the tensor cores multiply. Where x is not f16, f16
// weights are rounded to bf16: x could leave the range of f16, and no weight leaves that of bf16.
template <class STORED, class MULTIPLIED>
vector<u32, 4> recast(vector<u32, 4> pairs) {
    UNROLL
    for (int i = 0; i < 4 && !is_same<STORED, MULTIPLIED>; i++)
        pairs[i] = round_pair<MULTIPLIED>(STORED::widen(u16(pairs[i])),
                                          STORED::widen(u16(pairs[i] >> 16)));
    return pairs;
}
