// Each line with a comment is a fault, which its number chooses, and has what its message must say.
#include <metal_stdlib>
using namespace metal;

constant float table[4] = {1, 2, 3, 4};

static float past_the_end(device const float *x, int i) {
    return x[i]; // 1: reads 4 bytes at byte 256 of 'x', which has 256
}

kernel void faulty(device float *x, constant int &which, device float *y, uint i [[thread_index_in_threadgroup]]) {
    threadgroup float spare[2], tile[64];
    float own[4] = {};
    simdgroup_float8x8 m(1);
    switch (which) {
    case 1: y[i] = past_the_end(x, i + 1); break;
    case 2: y[int(i) - 1] = 0; break; // 2: writes 4 bytes at byte -4 of 'y'
    case 3: y[i] = tile[i + 1]; break; // 3: reads 4 bytes at byte 256 of 'tile', which has 256
    case 4: own[i] = 1; break; // 4: out of the bounds of a thread or constant variable
    case 5: y[i] = table[i]; break; // 5: out of the bounds of a thread or constant variable
    case 6: y[i] = ((device float4 *)(x + 1))->x; break; // 6: must be a multiple of 16
    case 7: x[i] = 1; break; // 7: writes to 'x', which is read-only
    case 8: y[i] = (i % 2 ? x : y)[i + (1ul << 40)]; break; // 8: in none of its buffers
    case 9: tile[i] = i; y[i] = tile[63 - i]; break; // 9: races on threadgroup memory
    case 10: tile[i] = i; simdgroup_barrier(mem_flags::mem_threadgroup); y[i] = tile[63 - i]; break; // 10: in 'tile', with no threadgroup_barrier between
    case 11: tile[i] = i; y[i] = tile[i ^ 1]; break; // 11: no simdgroup_barrier between
    case 12: tile[0] = i; break; // 12: it overwrites what thread
    case 13: if (i < 40) threadgroup_barrier(mem_flags::mem_none); break; // 13: only 40 of 64 threads reach
    case 14: if (i < 32) threadgroup_barrier(mem_flags::mem_none); else threadgroup_barrier(mem_flags::mem_none); break; // 14: a barrier that not all reach
    case 15: if (i % 2) simdgroup_multiply(m, m, m); break; // 15: with 16 of the 32 lanes
    case 16: while (which) {} break; // 16: seems to hang
    case 17: while (which) threadgroup_barrier(mem_flags::mem_none); break; // 17: seems to hang
    }
    y[i] = own[which % 4] + m.thread_elements()[0];
}
