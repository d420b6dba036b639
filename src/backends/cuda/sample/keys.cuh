// A token as one 64-bit key: a better token has a larger key, ties go to the lower id, and no two
// are equal. A masked token's key is 0.
#pragma once

#include "common/reduce.cuh"
#include "common/tensor.cuh"

constexpr float LARGEST_FLOAT = 0x1.fffffep127f;

inline u64 key_of(float logit, u32 id) {
    if (!(logit > -INFINITY))
        return 0;
    const u32 bits = __float_as_uint(fminf(logit, LARGEST_FLOAT) + 0.0f); // −0 ties with 0
    return u64(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~id;
}

// What a logit counts as.
inline float clamped_logit(float logit) {
    return fminf(fmaxf(logit, -INFINITY), LARGEST_FLOAT);
}

inline float logit_of(u64 key) {
    const u32 bits = key >> 32;
    return __uint_as_float(bits >> 31 ? bits ^ 1u << 31 : ~bits);
}

inline int id_of(u64 key) {
    return ~u32(key);
}

struct logit_row {
    tensor_row<LOGITS_TYPE, LOGITS_ALIGNED> logits;
    int vocab;

    // The run of 4 from `id` on. Those past the end are masked.
    floats<4> run_at(int id) const {
        floats<4> run = logits.load<4>(id, vocab);
        UNROLL
        for (int i = 0; i < 4; i++)
            run[i] = (LOGITS_ALIGNED ? id : id + i) < vocab ? run[i] : -INFINITY;
        return run;
    }

    // Calls visit(key) for runs `first`, `first + stride`, ... of 4 tokens. Unrolling hides the
    // wait for memory, and takes long to compile.
    template <int UNROLLED = 1, class visitor>
    void for_each(int first, int stride, visitor visit) const {
#pragma unroll UNROLLED
        for (int id = 4 * first; id < vocab; id += 4 * stride) {
            const floats<4> run = run_at(id);
            UNROLL
            for (int i = 0; i < 4; i++)
                visit(key_of(run[i], id + i));
        }
    }
};

inline u64 best_key_of(const floats<4> &run, int id) {
    return max(max(key_of(run[0], id), key_of(run[1], id + 1)),
               max(key_of(run[2], id + 2), key_of(run[3], id + 3)));
}

inline bool has_nan_or_infinity(const floats<4> &run) {
    return !(run[0] < INFINITY && run[1] < INFINITY && run[2] < INFINITY && run[3] < INFINITY);
}

// The vocabulary in GROUPS groups. Run r belongs to group r mod GROUPS, which scatters neighbouring
// ids: those of a language's common tokens are neighbours, and are often all among the best.
constexpr int GROUPS = 2048;

// Where a group's best key is kept. Neighbouring places hold groups that are 128 apart.
inline int place_of(int group) {
    return group / 1024 * 1024 + group % 128 * 8 + group / 128 % 8;
}

inline int group_at(int place) {
    return place / 1024 * 1024 + place % 8 * 128 + place / 8 % 128;
}

constexpr int ROOM = 2304; // for keys in a list: what is left of 48 KiB of shared memory
