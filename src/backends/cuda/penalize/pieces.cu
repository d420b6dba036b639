// A block takes a piece of a row. It tallies in shared memory what the text has of those tokens,
// and then each thread lowers RUNS runs of 4 logits. In place, only runs that change are touched.
// Takes any valid call.
#include "common/tensor.cuh"

constexpr int PIECE = 4 * RUNS * THREADS;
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
    UNROLL
    for (int i = 0; i < RUNS; i++)
        tallies[i * THREADS + threadIdx.x] = {};
    __syncthreads();
    start_next_kernel();
    wait_for_previous_kernel();

    const costs cost = penalties.present ? costs_of(penalties, batch, clamped)
                                         : costs{repetition, presence, frequency};
    const bool is_in_place = logits.data == out.data;
    if (is_in_place && !cost.any())
        return;
    auto note = [&](i64 id, bool is_counted) {
        if (u64(id - first) >= PIECE)
            return;
        u32 *tally = &tallies[(id - first) / 4][id % 4];
        is_counted ? atomicAdd(tally, 1) : atomicOr(tally, OCCURS);
    };
    for (i64 i = threadIdx.x; recent.present && i < tokens - (rows - 1 - row); i += THREADS)
        note(recent.row(0, batch)[i], true);
    if (history.present && cost.any()) {
        auto edge = [&](int i) {
            return clamp_and_flag<int>(spans.row(0, batch)[i], 0, length, clamped);
        };
        const int begin = edge(0), prompt_end = edge(1), end = edge(2);
#pragma unroll 4
        for (int i = begin + threadIdx.x; i < end; i += THREADS)
            note(history.row()[i], i >= prompt_end);
    }
    __syncthreads();

    floats<4> values[RUNS];
    i64 ends[RUNS]; // 0 for a run that stays as it is
    UNROLL
    for (int run = 0; run < RUNS; run++) {
        const vector<u32, 4> tally = tallies[run * THREADS + threadIdx.x];
        const bool changes = counts.present || (tally[0] | tally[1] | tally[2] | tally[3]);
        ends[run] = changes || !is_in_place ? dim : 0;
        values[run] =
            logits.row(batch, row).load<4>(first + 4 * (run * THREADS + threadIdx.x), ends[run]);
    }
    UNROLL
    for (int run = 0; run < RUNS; run++) {
        const vector<u32, 4> tally = tallies[run * THREADS + threadIdx.x];
        const i64 column = first + 4 * (run * THREADS + threadIdx.x);
        UNROLL
        for (int i = 0; i < 4; i++) {
            const int earlier =
                counts.present && column + i < dim ? counts.row(0, batch)[column + i] : 0;
            values[run][i] = cost.lower(values[run][i], earlier, tally[i]);
        }
        out.row(batch, row).store(column, ends[run], values[run]);
    }
}
