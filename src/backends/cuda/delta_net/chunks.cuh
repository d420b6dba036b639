// The delta rule in chunks of 32 rows, on tensor cores. With S the state before a chunk, and G the
// running sum of the logarithms of its decays, a chunk is
//
//     U = T (V − e^G ∘ K S)                   the deltas of all its rows
//     out = e^G ∘ Q S + M U
//     S = e^G[last] S + (e^(G[last] − G) ∘ K)ᵀ U
//
// where M[t, s] = q[t] · k[s] e^(G[t] − G[s]) for s ≤ t, A[t, s] = β[t] k[t] · k[s] e^(G[t] − G[s])
// for s < t, and T = (1 + A)⁻¹ β. T and M do not depend on the state, so chunk_prepare.cu finds
// them for all chunks at once. chunk_scan.cu then takes the chunks in turn. No exponent is ever
// above 0.
//
// The products are in TF32, which has f16's precision and float32's range: nothing bounds a state.
#pragma once

#include "common/mma.cuh"
#include "delta_net/heads.cuh"

constexpr int CHUNK = 32;

// 32 rows. Runs of 8 columns are exchanged within each 32, so that no bank is met twice when 2 rows
// give 16 columns each, nor when 4 rows that are 2 apart give 8 each.
template <int COLUMNS>
struct alignas(16) chunk_matrix {
    float values[CHUNK][COLUMNS];

    static int place(int row, int column) {
        return column ^ (row >> 1 & 3) * 8 ^ (row & 1) * 16;
    }

    template <int COUNT = 1>
    floats<COUNT> &at(int row, int column) {
        return (floats<COUNT> &)values[row][place(row, column)];
    }
};

// The scratch has one of these for each chunk and head of q and k; after those, one of the next for
// each chunk and head. variants.c knows their sizes.
struct chunk_keys {
    chunk_matrix<KEY_DIM> q, k; // of length 1, q scaled too; zeros past the sequence's end
};

struct chunk_factors {
    chunk_matrix<CHUNK> t, m;
    float from_start[CHUNK], to_end[CHUNK]; // e^G, and e^(G[last] − G)
};

inline float to_tf32(float value) {
    u32 bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return __uint_as_float(bits);
}
