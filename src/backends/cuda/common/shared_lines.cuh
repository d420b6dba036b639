// How 16-bit operands lie in shared memory on their way to the tensor cores, and how a warp gets
// them there and back without TMA.
#pragma once

#include "common/tensor.cuh"

inline u32 shared_address(const void *pointer) {
    return __cvta_generic_to_shared(pointer);
}

// Four blocks of 8 × 8 values. Lanes 8b to 8b + 7 give the addresses of the rows of block b.
template <bool TRANSPOSED>
vector<u32, 4> load_blocks(u32 from) {
    vector<u32, 4> blocks;
#define READ(HOW)                                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" HOW ".shared.b16 {%0, %1, %2, %3}, [%4];"         \
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])              \
                 : "r"(from))
    if constexpr (TRANSPOSED)
        READ(".trans");
    else
        READ("");
#undef READ
    return blocks;
}

// The other way, from sm_90 on.
inline void store_blocks(uint4 &row, const vector<u32, 4> &blocks) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     shared_address(&row)),
                 "r"(blocks[0]), "r"(blocks[1]), "r"(blocks[2]), "r"(blocks[3])
                 : "memory");
}

// Lines of 128 bytes, in which 16-byte piece p of line l is kept at p xor (l mod 8), so that no
// access meets a bank twice. TMA and wgmma know this layout too.
template <int LINES>
struct alignas(1024) shared_lines {
    uint4 lines[LINES][8];

    uint4 &piece(int line, int index) {
        return lines[line][index ^ line & 7];
    }

    // As load_blocks. Lanes 8b to 8b + 7 name the first line and the piece of block b.
    template <bool TRANSPOSED>
    vector<u32, 4> read_blocks(int first_line, int index) const {
        const u32 own = threadIdx.x % 8;
        return load_blocks<TRANSPOSED>(shared_address(&lines[first_line + own][index ^ own]));
    }
};

// Starts copying `bytes` bytes, and fills the rest of the piece with zeros.
inline void start_copy(uint4 &piece, const void *source, int bytes = 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(&piece)),
                 "l"(source), "r"(bytes)
                 : "memory");
}

inline void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Until no more than PENDING of this thread's committed groups are still on their way.
template <int PENDING>
void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}
