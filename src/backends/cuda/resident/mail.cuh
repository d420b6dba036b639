// How activations pass from block to block: each word is its own signal.
//
// A word of mail holds UNSENT, a NaN that no result is allowed to be, until its value comes. So a
// reader polls the data itself, and neither side needs a fence. Every result has a place of its
// own, in each of two halves that launches use in turns; its writer resets the other half.
#pragma once

#include "common/reduce.cuh"
#include "common/tensor.cuh"

constexpr u32 UNSENT = 0xffffffff, QUIET_NAN = 0x7fffffff;

// These take an address in shared memory too.
inline float peek(const float *address) {
    float value;
    asm volatile("ld.relaxed.gpu.f32 %0, [%1];" : "=f"(value) : "l"(address) : "memory");
    return value;
}

inline floats<4> peek_run(const float *address) {
    floats<4> run;
    asm volatile("ld.relaxed.gpu.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(run[0]), "=f"(run[1]), "=f"(run[2]), "=f"(run[3])
                 : "l"(address)
                 : "memory");
    return run;
}

inline bool is_unsent(float value) {
    return __float_as_uint(value) == UNSENT;
}

inline bool is_unsent(const floats<4> &run) {
    return max(max(__float_as_uint(run[0]), __float_as_uint(run[1])),
               max(__float_as_uint(run[2]), __float_as_uint(run[3]))) == UNSENT;
}

inline float sendable(float value) {
    return is_unsent(value) ? __uint_as_float(QUIET_NAN) : value;
}

inline void send(float *address, float value) {
    asm volatile("st.relaxed.gpu.global.f32 [%0], %1;" ::"l"(address), "f"(sendable(value))
                 : "memory");
}

inline void send(float *address, const floats<4> &run) {
    asm volatile("st.relaxed.gpu.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(address),
                 "f"(sendable(run[0])), "f"(sendable(run[1])), "f"(sendable(run[2])),
                 "f"(sendable(run[3]))
                 : "memory");
}

template <int COUNT = 1>
void reset_mail(float *address) {
    vector<u32, COUNT> words;
    UNROLL
    for (int i = 0; i < COUNT; i++)
        words[i] = UNSENT;
    __builtin_assume(__isGlobal(address));
    store_whole((u32 *)address, words);
}

// Mail always comes, unless the caller has broken a rule, such as by running one batch on two
// streams at once. That must end in an error, not in a hang. Polls are counted rather than time,
// which goes on while another process has the device. This many take some tens of seconds.
struct patience {
    u32 polls = 0;

    void spend() {
        if (++polls == 1 << 26)
            __trap();
    }
};

template <class T, int COUNT>
bool any_unsent(const T (&values)[COUNT]) {
    bool any = false;
    UNROLL
    for (int i = 0; i < COUNT; i++)
        any |= is_unsent(values[i]);
    return any;
}

// Those that have not come. `address_of` takes an index.
template <class T, int COUNT, class locator>
void peek_again(T (&values)[COUNT], locator address_of) {
    UNROLL
    for (int i = 0; i < COUNT; i++) {
        if (!is_unsent(values[i]))
            continue;
        if constexpr (is_same<T, float>)
            values[i] = peek(address_of(i));
        else
            values[i] = peek_run(address_of(i));
    }
}

// For values that have been peeked at once. The whole warp must call it.
template <class T, int COUNT, class locator>
void await(T (&values)[COUNT], locator address_of) {
    for (patience left; __any_sync(ALL_LANES, any_unsent(values)); left.spend())
        peek_again(values, address_of);
}
