// Matrix products by a warpgroup, which is four warps, on Hopper's tensor cores (sm_90a).
#pragma once

#include "common/shared_lines.cuh"

constexpr int WARPGROUP = 4 * WARP;

// A kernel should list only its own, as numbers or macros: NVRTC parses one kernel at a time, and
// all of these take it longer than the rest of a product does.
#ifndef WGMMA_WIDTHS
// clang-format off
#define WGMMA_WIDTHS(X)                                                                            \
    X(8) X(16) X(24) X(32) X(40) X(48) X(56) X(64) X(72) X(80) X(88) X(96) X(104) X(112) X(120)    \
    X(128) X(136) X(144) X(152) X(160) X(168) X(176) X(184) X(192) X(200) X(208) X(216) X(224)     \
    X(232) X(240) X(248) X(256)
// clang-format on
#endif

// How wgmma finds an operand that starts at this line and piece. One whose lines do not run along k
// has a panel of PANEL_LINES lines for each 64 of its rows. Addresses count in pieces.
template <int PANEL_LINES = 64, int LINES>
u64 operand_descriptor(const shared_lines<LINES> &tile, int line, int piece) {
    constexpr u64 EIGHT_LINES = 8 * 8, SWIZZLE_128 = 1;
    const u32 start = (shared_address(&tile) & 0x3ffff) / 16 | 8 * PANEL_LINES << 16;
    return start + 8 * line + piece | EIGHT_LINES << 32 | SWIZZLE_128 << 62;
}

// The same descriptor, which the compiler then knows to be so in all lanes, and keeps out of the
// vector registers: moving one from there costs four instructions for each wgmma.
struct uniform_descriptor {
    u32 start, rest;

    explicit uniform_descriptor(u64 descriptor)
        : start(__shfl_sync(0xffffffff, u32(descriptor), 0)), rest(descriptor >> 32) {}

    u64 after(u32 pieces) const {
        return start + pieces | u64(rest) << 32;
    }
};

enum class a_operand { ALONG_K, ACROSS, IN_REGISTERS };

// The instruction names every register, so each width has to be spelled out. All are given 128
// sums, so that the operands after those keep their numbers.
template <class T, int N, a_operand A, bool B_ACROSS>
void wgmma_any(floats<4> (&sums)[N / 8], const vector<u32, 4> &a, u64 a_descriptor, u64 b,
               int keeps_sums) {
    static_assert(N % 8 == 0 && N <= 256);
    float spare[128] = {};
    auto sum = [&](int i) -> float & { return i < N / 2 ? sums[i / 4][i % 4] : spare[i]; };
    // clang-format off
#define NAMES_8 "%0,%1,%2,%3"
#define NAMES_16 NAMES_8 ",%4,%5,%6,%7"
#define NAMES_24 NAMES_16 ",%8,%9,%10,%11"
#define NAMES_32 NAMES_24 ",%12,%13,%14,%15"
#define NAMES_40 NAMES_32 ",%16,%17,%18,%19"
#define NAMES_48 NAMES_40 ",%20,%21,%22,%23"
#define NAMES_56 NAMES_48 ",%24,%25,%26,%27"
#define NAMES_64 NAMES_56 ",%28,%29,%30,%31"
#define NAMES_72 NAMES_64 ",%32,%33,%34,%35"
#define NAMES_80 NAMES_72 ",%36,%37,%38,%39"
#define NAMES_88 NAMES_80 ",%40,%41,%42,%43"
#define NAMES_96 NAMES_88 ",%44,%45,%46,%47"
#define NAMES_104 NAMES_96 ",%48,%49,%50,%51"
#define NAMES_112 NAMES_104 ",%52,%53,%54,%55"
#define NAMES_120 NAMES_112 ",%56,%57,%58,%59"
#define NAMES_128 NAMES_120 ",%60,%61,%62,%63"
#define NAMES_136 NAMES_128 ",%64,%65,%66,%67"
#define NAMES_144 NAMES_136 ",%68,%69,%70,%71"
#define NAMES_152 NAMES_144 ",%72,%73,%74,%75"
#define NAMES_160 NAMES_152 ",%76,%77,%78,%79"
#define NAMES_168 NAMES_160 ",%80,%81,%82,%83"
#define NAMES_176 NAMES_168 ",%84,%85,%86,%87"
#define NAMES_184 NAMES_176 ",%88,%89,%90,%91"
#define NAMES_192 NAMES_184 ",%92,%93,%94,%95"
#define NAMES_200 NAMES_192 ",%96,%97,%98,%99"
#define NAMES_208 NAMES_200 ",%100,%101,%102,%103"
#define NAMES_216 NAMES_208 ",%104,%105,%106,%107"
#define NAMES_224 NAMES_216 ",%108,%109,%110,%111"
#define NAMES_232 NAMES_224 ",%112,%113,%114,%115"
#define NAMES_240 NAMES_232 ",%116,%117,%118,%119"
#define NAMES_248 NAMES_240 ",%120,%121,%122,%123"
#define NAMES_256 NAMES_248 ",%124,%125,%126,%127"
#define SUMS_4(i) "+f"(sum(i)), "+f"(sum(i + 1)), "+f"(sum(i + 2)), "+f"(sum(i + 3))
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 16), SUMS_16(i + 32), SUMS_16(i + 48)
#define INSTRUCTION(WIDTH, K, TYPE, OPERANDS)                                                      \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %134, 0;"                                   \
                 "  wgmma.mma_async.sync.aligned.m64n" #WIDTH "k" #K ".f32." #TYPE "." #TYPE       \
                 "  {" NAMES_##WIDTH "}, " OPERANDS "; }"                                          \
                 : SUMS_64(0), SUMS_64(64)                                                         \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(a_descriptor), "l"(b),          \
                   "r"(keeps_sums), "n"(int(A)), "n"(int(B_ACROSS)))
#define OF_TYPE(WIDTH, TYPE)                                                                       \
    if constexpr (N == WIDTH && is_same<T, TYPE> && A == a_operand::IN_REGISTERS)                  \
        INSTRUCTION(WIDTH, 16, TYPE, "{%128, %129, %130, %131}, %133, keep, 1, 1, %136");          \
    else if constexpr (N == WIDTH && is_same<T, TYPE>)                                             \
        INSTRUCTION(WIDTH, 16, TYPE, "%132, %133, keep, 1, 1, %135, %136");
#define OF_F8(WIDTH)                                                                               \
    if constexpr (is_same<T, f8_e4m3>)                                                             \
        INSTRUCTION(WIDTH, 32, e4m3, "%132, %133, keep, 1, 1");
#define OF(WIDTH) OF_TYPE(WIDTH, bf16) OF_TYPE(WIDTH, f16) OF_F8(WIDTH)
#define IF_WIDTH(WIDTH) if constexpr (N == WIDTH) { OF(WIDTH) } else
    WGMMA_WIDTHS(IF_WIDTH)
        static_assert(N < 0, "WGMMA_WIDTHS lacks this width");
    // clang-format on
}

// Starts sums = a · b, plus the sums if `keeps_sums`, for 64 × N outputs and 16 of k. Each warp has
// 16 of the rows, and holds each 8 columns of them as mma.cuh describes. An operand is ACROSS if
// its lines do not run along k. Of f8_e4m3 it takes 32 of k, and neither may be.
template <class T, int N, bool A_ACROSS, bool B_ACROSS>
void wgmma(floats<4> (&sums)[N / 8], u64 a, u64 b, int keeps_sums) {
    wgmma_any<T, N, (A_ACROSS ? a_operand::ACROSS : a_operand::ALONG_K), B_ACROSS>(sums, {}, a, b,
                                                                                   keeps_sums);
}

// The same with `a` in registers, as mma takes it. They must not change until the product has
// ended.
template <class T, int N, bool B_ACROSS>
void wgmma(floats<4> (&sums)[N / 8], const vector<u32, 4> &a, u64 b, int keeps_sums = true) {
    wgmma_any<T, N, a_operand::IN_REGISTERS, B_ACROSS>(sums, a, 0, b, keeps_sums);
}

inline void wgmma_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

inline void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until no more than PENDING of the committed groups are still running.
template <int PENDING>
void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from reading sums before the wait that completes them.
template <int COUNT>
void pin(floats<4> (&sums)[COUNT]) {
    UNROLL
    for (int i = 0; i < 4 * COUNT; i++)
        asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}
