// A block takes a piece of a row. It tallies in shared memory what the text has of those tokens,
// and then each thread lowers RUNS runs of 4 logits. In place and with no `counts`, it touches only
// the logits that change.
// Takes any valid call.
#include "common/tensor.cuh"

constexpr int PIECE = 4 * RUNS * THREADS;
static_assert(RUNS <= 8, "a bit for each of a thread's logits");
constexpr u32 OCCURS = 1u << 31; // above a token's count

struct costs {
    float repetition, presence, frequency;

    bool any() const {
        return repetition != 1 || presence != 0 || frequency != 0;
    }

    float lower(float logit, int earlier, u32 tally) const {
        const i64 count = i64(max(earlier, 0)) + (tally & ~OCCURS);
        if (earlier != 0 || tally != 0)
            logit = logit > 0 ? logit / repetition : logit * repetition;
        return count > 0 ? logit - presence - float(count) * frequency : logit;
    }
};

inline costs costs_of(TENSOR(PENALTIES) penalties, i64 batch, int *clamped) {
    const auto own = penalties.row(0, batch);
    return {clamp_and_flag<float>(own[0] == 0 ? 1 : own[0], 0.01f, 100, clamped),
            clamp_and_flag<float>(own[1], -100, 100, clamped),
            clamp_and_flag<float>(own[2], -100, 100, clamped)};
}

KERNEL penalize_pieces(TENSOR(LOGITS) logits, TENSOR(COUNTS) counts, TENSOR(RECENT) recent,
                       TENSOR(OUT) out, TENSOR(PENALTIES) penalties, TENSOR(HISTORY) history,
                       TENSOR(SPANS) spans, i64 batches, i64 rows, i64 dim, i64 tokens, i64 length,
                       i64 fields, float repetition, float presence, float frequency,
                       int *clamped) {
    __shared__ vector<u32, 4> tallies[RUNS * THREADS];
    const u32 pieces = ceil_div(dim, PIECE), line = blockIdx.x / pieces;
    const i64 batch = line / u32(rows), row = line % u32(rows);
    const i64 first = i64(blockIdx.x % pieces) * PIECE;
    start_next_kernel();
    wait_for_previous_kernel();

    const costs cost = penalties.present ? costs_of(penalties, batch, clamped)
                                         : costs{repetition, presence, frequency};
    const bool is_in_place = logits.data == out.data;
    if (is_in_place && !cost.any())
        return;
    auto edge = [&](int i) {
        return history.present && cost.any()
                   ? clamp_and_flag<int>(spans.row(0, batch)[i], 0, length, clamped)
                   : 0;
    };
    const int begin = edge(0), prompt_end = edge(1), end = edge(2);
    UNROLL
    for (int i = 0; i < RUNS; i++)
        tallies[i * THREADS + threadIdx.x] = {};
    __syncthreads();
    auto note = [&](i64 id, bool is_counted) {
        if (u64(id - first) >= min(i64(PIECE), dim - first))
            return;
        u32 *tally = &tallies[u32(id - first) / 4][u32(id) % 4];
        is_counted ? atomicAdd(tally, 1) : atomicOr(tally, OCCURS);
    };
    for (i64 i = threadIdx.x; recent.present && i < tokens - (rows - 1 - row); i += THREADS)
        note(recent.row(0, batch)[i], true);
#pragma unroll 1
    for (int i = begin + threadIdx.x; history.present && i < end; i += 8 * THREADS) {
        int ids[8]; // all loaded before any is noted
        UNROLL
        for (int turn = 0; turn < 8; turn++)
            ids[turn] = i + turn * THREADS < end ? int(history.row()[i + turn * THREADS]) : -1;
        UNROLL
        for (int turn = 0; turn < 8; turn++)
            note(ids[turn], i + turn * THREADS >= prompt_end);
    }
    __syncthreads();

    if (is_in_place && !counts.present) {
        u32 changing = 0; // found first, so that a warp waits for memory only a few times
        UNROLL
        for (int run = 0; run < RUNS; run++) {
            const vector<u32, 4> tally = tallies[run * THREADS + threadIdx.x];
            UNROLL
            for (int i = 0; i < 4; i++)
                changing |= u32(tally[i] != 0) << (4 * run + i);
        }
        for (; changing; changing &= changing - 1) {
            const u32 bit = __ffs(changing) - 1, run = bit / 4 * THREADS + threadIdx.x;
            const i64 id = first + 4 * run + bit % 4;
            const float logit = logits.row(batch, row)[id];
            out.row(batch, row).set(id, cost.lower(logit, 0, tallies[run][bit % 4]));
        }
        return;
    }
#pragma unroll 2
    for (int turn = 0; turn < RUNS; turn++) {
        const int run = turn * THREADS + threadIdx.x;
        const vector<u32, 4> tally = tallies[run];
        const i64 column = first + 4 * run;
        floats<4> values = logits.row(batch, row).load<4>(column, dim);
        UNROLL
        for (int i = 0; i < 4; i++) {
            const int earlier =
                counts.present && column + i < dim ? counts.row(0, batch)[column + i] : 0;
            values[i] = cost.lower(values[i], earlier, tally[i]);
        }
        out.row(batch, row).store(column, dim, values);
    }
}
