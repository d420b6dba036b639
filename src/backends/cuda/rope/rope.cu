// A thread takes one pair of one row, for HEADS heads, so that they share the cost of its angle.
// Neighbouring threads take neighbouring pairs. Past the rotated pairs, threads copy two values.
//
// The angle is found in float64, as a number of turns, and only its fraction goes on in float32: at
// position 131,071 a float32 angle would be off by 1e-2. Takes any valid call.
#include "common/pages.cuh"

KERNEL rope(TENSOR(X) x, TENSOR(POSITIONS) positions, TENSOR(FACTORS) factors, TENSOR(COS) cosines,
            TENSOR(SIN) sines, TENSOR(OUT) out, PAGING_PARAMETERS i64 batches, i64 rows, i64 heads,
            i64 head_dim, i64 pairs, i64 first_position, i64 last_position, int consecutive,
            int interleaved, float base, float position_scale, int *clamped) {
    const u64 slots = ceil_div(head_dim, 2), head_groups = ceil_div(heads, HEADS);
    const u64 index = u64(blockIdx.x) * THREADS + threadIdx.x, line = index / slots / head_groups;
    const i64 pair = index % slots, first_head = index / slots % head_groups * HEADS;
    const i64 batch = line / rows, row = line % rows;
    const bool rotated = pair < pairs, adjacent = interleaved || !rotated;
    const i64 first = adjacent ? 2 * pair : pair, second = adjacent ? first + 1 : first + pairs;

    start_next_kernel();
    constexpr double TURNS_IN_A_RADIAN = 0.15915494309189535;
    double turns = 0;
    if (!cosines.present)
        turns = TURNS_IN_A_RADIAN * position_scale * exp2(-log2(double(base)) * pair / pairs);
    wait_for_previous_kernel();
    if (batch >= batches)
        return;

    float values[HEADS][2] = {};
    UNROLL
    for (int i = 0; i < HEADS && first_head + i < heads; i++) {
        values[i][0] = x[batch].row(row, first_head + i)[first];
        if (second < head_dim)
            values[i][1] = x[batch].row(row, first_head + i)[second];
    }

    i64 position = first_position + (consecutive ? row : 0);
    if (positions.present)
        position = clamp_and_flag<i64>(position + i64(positions.row(0, batch)[row]), 0,
                                       last_position, clamped);
    if (HAS_LENGTHS) {
        const sequence_rows own = PAGING.sequence_of_row(batch, row);
        position = clamp_and_flag<i64>(own.position_of(row), 0, last_position, clamped);
        if (own.was_clamped)
            *clamped = 1;
    }
    float cosine, sine;
    if (rotated && cosines.present) {
        cosine = cosines.row(0, position)[pair];
        sine = sines.row(0, position)[pair];
    } else if (rotated) {
        turns *= position;
        if (factors.present)
            turns /= factors.row()[pair];
        sincospif(2 * float(turns - rint(turns)), &sine, &cosine);
    }

    UNROLL
    for (int i = 0; i < HEADS && first_head + i < heads; i++) {
        const float a = values[i][0], b = values[i][1];
        const auto head = out[batch].row(row, first_head + i);
        head.set(first, rotated ? fmaf(a, cosine, -b * sine) : a);
        if (second < head_dim)
            head.set(second, rotated ? fmaf(a, sine, b * cosine) : b);
    }
}
