// Tensors as kernel arguments: any type and any strides, read and written as floats. The plan
// compiles each kernel for its operands' types and alignment, so none of this branches at run time.
#pragma once

#include "common/blocks.cuh"
#include "common/packed.cuh"

// In an arm of `?:`, give all of the items or none. Of a list that is short and not constant, NVRTC
// 12 and 13 leave the rest undefined there, and likewise the fields of any struct.
template <class T, int COUNT>
struct alignas(sizeof(T) * COUNT > 16 ? 16 : sizeof(T) * COUNT) vector {
    T items[COUNT];
    T &operator[](int i) {
        return items[i];
    }
    const T &operator[](int i) const {
        return items[i];
    }
};

template <int COUNT>
using floats = vector<float, COUNT>;

// In one instruction, which the compiler would at times split into one for each value.
template <class T, int COUNT>
void store_whole(T *address, const vector<T, COUNT> &values) {
    constexpr int BYTES = sizeof values;
    const u32 *words = (const u32 *)&values;
    if constexpr (BYTES == 16)
        asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(words[0]),
                     "r"(words[1]), "r"(words[2]), "r"(words[3])
                     : "memory");
    else if constexpr (BYTES == 8)
        asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(words[0]), "r"(words[1])
                     : "memory");
    else
        *(vector<T, COUNT> *)address = values;
}

// A length that no index reaches. Where the plan knows that a loop fits its data, passing this
// compiles the bounds checks away.
struct endless {

    friend constexpr bool operator<(i64, endless) {
        return true;
    }
};

template <bool FITS>
auto length_unless(int length) {
    if constexpr (FITS)
        return endless();
    else
        return length;
}

// One row of a tensor. ALIGNED promises that it is contiguous, and is whole 16-byte vectors.
template <class T, bool ALIGNED>
struct tensor_row {
    char *data;
    const char *scales;
    i64 start, stride; // in values, or in tiles if packed
    u32 row_in_tile;

    auto *address(i64 column) const {
        return (typename T::stored *)data + start + (ALIGNED ? column : column * stride);
    }

    auto operator[](i64 column) const {
        if constexpr (is_packed<T>)
            return T::value(data, scales, start + (column >> 6), row_in_tile, column & 63);
        else if constexpr (is_blocks<T>)
            return T::value(data, scales, start + column * stride);
        else
            return T::widen(*address(column));
    }

    template <class number>
    void set(i64 column, number value) const {
        *address(column) = T::narrow(value);
    }

    // COUNT values, at most 4, from a multiple of COUNT; zeros from `length` on. ONCE is for
    // streaming weights: it keeps them out of L1, and takes any blocks to lie along the row.
    template <int COUNT, bool ONCE = false, class index, class limit>
    floats<COUNT> load(index column, limit length) const {
        floats<COUNT> values = {};
        if constexpr (ALIGNED) {
            vector<typename T::stored, COUNT> stored = {};
            if constexpr (ONCE && sizeof stored == 16) {
                if (column < length)
                    (uint4 &)stored = load_once(address(column));
            } else if (column < length) {
                stored = *(decltype(stored) *)address(column);
            }
            UNROLL
            for (int i = 0; i < COUNT; i++)
                values[i] = T::widen(stored[i]);
        } else if constexpr (is_blocks<T> && ONCE) {
            // Said this way, the compiler sees that the values share a block.
            if (column < length) {
                UNROLL
                for (int i = 0; i < COUNT; i++)
                    values[i] = T::value(data, scales, u64(start + column) / COUNT * COUNT + i);
            }
        } else {
            UNROLL
            for (int i = 0; i < COUNT; i++)
                if (column + i < length)
                    values[i] = (*this)[column + i];
        }
        return values;
    }

    template <int COUNT, class index>
    void store(index column, index length, const floats<COUNT> &values) const {
        vector<typename T::stored, COUNT> stored;
        UNROLL
        for (int i = 0; i < COUNT; i++) {
            stored[i] = T::narrow(values[i]);
            if (!ALIGNED && column + i < length)
                *address(column + i) = stored[i];
        }
        if (ALIGNED && column < length)
            store_whole(address(column), stored);
    }
};

// As `tensor_argument` in cuda.h. The stride of an axis that is broadcast is 0.
template <class T, bool ALIGNED>
struct tensor {
    static constexpr bool present = !is_same<T, absent>;

    char *data;
    i64 scales_offset;
    i64 outer_stride, batch_stride, row_stride, column_stride;

    tensor_row<T, ALIGNED> row(i64 batch = 0, i64 row = 0) const {
        i64 start = batch * batch_stride + (is_packed<T> ? row >> 4 : row) * row_stride;
        return {data, data + scales_offset, start, column_stride, u32(row & 15)};
    }

    // Of a tensor with four axes, the three inner ones.
    tensor operator[](i64 outer) const {
        tensor inner = *this;
        inner.data += outer * outer_stride * sizeof(typename T::stored);
        return inner;
    }

    template <bool NOW_ALIGNED>
    tensor<T, NOW_ALIGNED> transposed() const {
        return {data, scales_offset, outer_stride, batch_stride, column_stride, row_stride};
    }
};

// For a value from a buffer, which nobody could check beforehand.
template <class T>
T clamp_and_flag(T value, T low, T high, int *flag) {
    if (value >= low && value <= high)
        return value;
    *flag = 1;
    return value > high ? high : low;
}

// The type of the operand that the plan passed with the name x is TENSOR(X).
#define TENSOR(NAME) tensor<NAME##_TYPE, NAME##_ALIGNED>
