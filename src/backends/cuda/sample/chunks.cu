// The middle kernel of `threshold` and of `histogram`, for what needs the row's best token and is
// too much work for one block. A block takes a chunk of tokens, and does what its row asks for.
#include "sample/notes.cuh"
#include "sample/request.cuh"
#include "sample/threshold.cuh"
#include "sample/weighing.cuh"

static_assert(CHUNK == 4 * THREADS && BINS == GROUPS, "as notes.cuh has them");

union workspace {
    struct {
        u32 counts[BINS];
        binned_chunk chunk; // scattered here, so that it leaves in whole lines
    } binning;
    key_list<ROOM> list;
};

// Adds the tokens to the row's histogram, and lists them bin by bin.
inline void sort_into_bins(const floats<4> &run, const weighing &weigh, bool is_counted,
                           workspace &room, row_notes &notes, binned_chunk &result) {
    bin_sums &sums = common_bins();
    auto &[counts, chunk] = room.binning;
    int bins[4], places[4];
    u64 light = 0;
    UNROLL
    for (int i = 0; i < 4; i++) {
        const float exponent = weigh.exponent_of(run[i]), weight = quick_exp2(exponent);
        const u64 amount = weigh.in_fixed_point(weight);
        light += weight < weigh.min_p ? amount : 0;
        bins[i] = amount ? bin_of(exponent) : -1;
        if (amount) {
            sums.add(bins[i], amount);
            places[i] = atomicAdd(&counts[bins[i]], 1);
        }
    }
    __syncthreads();

    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
        if (sums[bin])
            atomicAdd(&notes.of_bin[bin], sums[bin]);
        if (is_counted && counts[bin])
            atomicAdd(&notes.count_in_bin[bin], counts[bin]);
    }
    if (weigh.min_p > 0) {
        light = sum_over_block(light);
        if (threadIdx.x == 0)
            atomicAdd(&notes.light, light);
    }

    const int pair = 2 * threadIdx.x;
    const u32 first = counts[pair], second = counts[pair + 1], end = running_sum(first + second);
    chunk.starts[pair] = end - second - first;
    chunk.starts[pair + 1] = end - second;
    __syncthreads();
    UNROLL
    for (int i = 0; i < 4; i++)
        if (bins[i] >= 0)
            chunk.offsets[chunk.starts[bins[i]] + places[i]] = 4 * threadIdx.x + i;
    __syncthreads();
    if (threadIdx.x < sizeof chunk / sizeof(uint4))
        ((uint4 *)&result)[threadIdx.x] = ((uint4 *)&chunk)[threadIdx.x];
}

// Adds the tokens that reach the threshold to the row's list.
inline void gather(const floats<4> &run, int first_id, u64 threshold, row_notes &notes) {
    __shared__ u32 start;
    u32 count = 0;
    UNROLL
    for (int i = 0; i < 4; i++)
        count += key_of(run[i], first_id + i) >= threshold;
    const u32 end = running_sum(count);
    if (threadIdx.x == THREADS - 1)
        start = atomicAdd(&notes.gathered_count, u64(end));
    __syncthreads();
    u32 place = start + end - count;
    UNROLL
    for (int i = 0; i < 4; i++)
        if (key_of(run[i], first_id + i) >= threshold && place < ROOM)
            notes.gathered[place++] = key_of(run[i], first_id + i);
}

KERNEL sample_chunks(SAMPLE_PARAMETERS, row_notes *all_notes, binned_chunk *chunks) {
    __shared__ workspace room;
    const sample_call call = SAMPLE_CALL;
    const int per_row = ceil_div(call.vocab, CHUNK), batch = blockIdx.x / per_row;
    const int first_id = blockIdx.x % per_row * CHUNK + 4 * threadIdx.x;
    row_notes &notes = all_notes[batch];
    common_bins().clear();
    room.binning.counts[2 * threadIdx.x] = room.binning.counts[2 * threadIdx.x + 1] = 0;
    start_next_kernel();
    wait_for_previous_kernel();

    const floats<4> run = call.row(batch).run_at(first_id);
    const own_maxima maxima(notes.maxima);
    const request asked(call, batch);
    if (asked.is_padding || !(HAS_LOGPROBS || asked.is_from_all() || asked.is_gathered()))
        return;
    const weighing weigh(max_over_block(maxima.best()), asked.temperature, asked.min_p, vocab);
    if (weigh.best == 0)
        return;
    if (asked.is_from_all())
        sort_into_bins(run, weigh, asked.keeps_many(), room, notes, chunks[blockIdx.x]);
    else if (asked.is_gathered())
        gather(run, first_id, find_threshold(maxima, asked.needed, room.list), notes);
    if (HAS_LOGPROBS) {
        const u64 sum = sum_over_block(weigh.untempered(run));
        if (threadIdx.x == 0)
            atomicAdd(&notes.untempered, sum);
    }
}
