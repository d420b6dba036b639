// How a lane steps through a matrix, with loads and stores that it may skip. Behind an `if` each
// would be a branch, with its address worked out anew inside it, and no load would start before the
// last had arrived.
#pragma once

#include "common/tensor.cuh"

// Unless `wanted` is 0.
template <class T, int COUNT>
void store_if(u32 wanted, T *address, const vector<T, COUNT> &values) {
    constexpr int BYTES = sizeof values;
    const u32 *words = (const u32 *)&values;
#define STORE(WHAT, ...)                                                                           \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global" WHAT "; }" ::"r"(wanted),    \
                 "l"(address), __VA_ARGS__                                                         \
                 : "memory")
    if constexpr (BYTES == 16)
        STORE(".v4.u32 [%1], {%2, %3, %4, %5}", "r"(words[0]), "r"(words[1]), "r"(words[2]),
              "r"(words[3]));
    else if constexpr (BYTES == 8)
        STORE(".v2.u32 [%1], {%2, %3}", "r"(words[0]), "r"(words[1]));
    else if constexpr (BYTES == 4 && is_same<T, float>) // as bits, sums would make wgmma wait
        STORE(".f32 [%1], %2", "f"(values[0]));
    else if constexpr (BYTES == 4)
        STORE(".u32 [%1], %2", "r"(words[0]));
    else if constexpr (BYTES == 2)
        STORE(".u16 [%1], %2", "h"(*(const u16 *)&values));
    else if (wanted)
        *(vector<T, COUNT> *)address = values;
#undef STORE
}

// Zeros where they are not wanted.
template <int COUNT, class T>
vector<T, COUNT> load_if(u32 wanted, const T *address) {
    vector<T, COUNT> values = {};
    constexpr int BYTES = sizeof values;
    u32 *words = (u32 *)&values;
#define LOAD(WHAT, WANTED, ...)                                                                    \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, " WANTED ", 0; @p ld.global" WHAT "; }"           \
                 : __VA_ARGS__                                                                     \
                 : "l"(address), "r"(wanted))
    if constexpr (BYTES == 16)
        LOAD(".v4.u32 {%0, %1, %2, %3}, [%4]", "%5", "+r"(words[0]), "+r"(words[1]), "+r"(words[2]),
             "+r"(words[3]));
    else if constexpr (BYTES == 8)
        LOAD(".v2.u32 {%0, %1}, [%2]", "%3", "+r"(words[0]), "+r"(words[1]));
    else if constexpr (BYTES == 4)
        LOAD(".u32 %0, [%1]", "%2", "+r"(words[0]));
    else
        LOAD(".u16 %0, [%1]", "%2", "+h"(*(u16 *)&values));
#undef LOAD
    return values;
}

struct cell {
    int row, column;
};

template <class T, bool ALIGNED>
struct cursor {
    using stored = typename T::stored;
    stored *here;
    i64 row_stride, column_stride;

    cursor(tensor<T, ALIGNED> of, int batch, cell at)
        : here(of.row(batch, at.row).address(at.column)), row_stride(of.row_stride),
          column_stride(ALIGNED ? 1 : of.column_stride) {}

    stored *address(cell offset) const {
        return here + offset.row * row_stride + offset.column * column_stride;
    }

    void move(cell offset) {
        here = address(offset);
    }

    template <int COUNT>
    floats<COUNT> load(u32 wanted, cell offset) const {
        const vector<stored, COUNT> narrow = load_if<COUNT>(wanted, address(offset));
        floats<COUNT> values;
        UNROLL
        for (int i = 0; i < COUNT; i++)
            values[i] = T::widen(narrow[i]);
        return values;
    }

    template <int COUNT>
    void store(u32 wanted, cell offset, const floats<COUNT> &values) const {
        vector<stored, COUNT> narrow;
        UNROLL
        for (int i = 0; i < COUNT; i++)
            narrow[i] = T::narrow(values[i]);
        store_if(wanted, address(offset), narrow);
    }
};
