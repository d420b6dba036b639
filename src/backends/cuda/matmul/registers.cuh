// The last four warps of a block fetch, and give the others the registers that they do not need.
#pragma once

#include "common/launch.cuh"

constexpr int FETCHING_WARPS = 4, FETCHING_REGISTERS = 32;
constexpr bool TRADES_REGISTERS = THREADS * RESIDENT > 256; // up to there, all may have the most

template <int KEPT = FETCHING_REGISTERS>
void give_up_registers() {
    if constexpr (TRADES_REGISTERS)
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(KEPT));
}

template <int KEPT = FETCHING_REGISTERS>
void take_registers() {
    constexpr int EVEN = 65536 / (THREADS * RESIDENT) & -8;
    constexpr int TAKERS = THREADS < 256 ? 1 : THREADS / 128 - 1;
    if constexpr (TRADES_REGISTERS)
        asm volatile(
            "setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(EVEN + (EVEN - KEPT) / TAKERS & -8));
}
