// Joins the parts of the runs that stream.cu has cut.
//
// The next kernel cannot start until all these blocks have, so there are few of them: a warp takes
// one of JOINED queries for JOINED neighbouring shares in turn. The more parts a run has, the fewer
// of those shares have begun one. It loads BATCH parts before it uses any.
#include "attention/stream.cuh"

constexpr int RUNS = ceil_div(VALUE_DIM, 4 * WARP); // of 4 values, in a lane
constexpr int BATCH = RUNS == 1 ? 16 : RUNS == 2 ? 8 : 4;

// `workers` starts with the one that began the run.
inline void join(const worker_results *workers, const open_run &run, int kv_head, int query,
                 const ending &end) {
    const int lane = threadIdx.x % WARP, row = u32(run.first_query + query) / GROUP;
    const int head = kv_head * GROUP + u32(run.first_query + query) % GROUP;
    const float sink = end.sink_of(head);
    softmax_state whole;
    floats<4> sums[RUNS] = {};
    for (int first = 0; first < run.parts; first += BATCH, workers += BATCH * KV_HEADS) {
        auto part = [&](int i) -> const stream_result & {
            const worker_results &worker = workers[i * KV_HEADS];
            return (i || first ? worker.continued : worker.begun)[query];
        };
        softmax_state own; // of the part first + lane mod BATCH
        if (first + lane % BATCH < run.parts)
            own = part(lane % BATCH).state;
        floats<4> loaded[BATCH][RUNS] = {};
        UNROLL
        for (int i = 0; i < BATCH * RUNS; i++) {
            const int column = 4 * (i % RUNS * WARP + lane);
            if (first + i / RUNS < run.parts && column < VALUE_DIM)
                loaded[i / RUNS][i % RUNS] = *(const floats<4> *)&part(i / RUNS).sums[column];
        }
        const float factor = whole.raise_to(max_over<BATCH>(own.largest));
        const float weight = whole.weight_of(own.largest);
        whole.total += sum_over<BATCH>(weight * own.total);
        UNROLL
        for (int i = 0; i < BATCH; i++) {
            const float theirs = __shfl_sync(ALL_LANES, weight, i);
            UNROLL
            for (int j = 0; j < 4 * RUNS; j++) {
                float &sum = sums[j / 4][j % 4];
                sum = fmaf(theirs, loaded[i][j / 4][j % 4], i ? sum : sum * factor);
            }
        }
    }
    end.close(whole, sink, run.batch, row, head, lane == 0);
    UNROLL
    for (int i = 0; i < RUNS; i++) {
        UNROLL
        for (int j = 0; j < 4; j++)
            sums[i][j] = whole.of_splits(sums[i][j]);
        rows_of(end.out, run.batch).row(row, head).store(4 * (i * WARP + lane), VALUE_DIM, sums[i]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) attention_join_streams(STREAM_PARAMETERS) {
    const u32 warp = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const u32 kv_head = warp / JOINED % KV_HEADS;
    const u32 first_share = warp / JOINED / KV_HEADS * JOINED;
    start_next_kernel();
    wait_for_previous_kernel();
    open_run own = {};
    if (lane < JOINED && first_share + lane < shares)
        own = open_runs[(first_share + lane) * KV_HEADS + kv_head];

    for (u32 left = __ballot_sync(ALL_LANES, own.queries > 0); left; left &= left - 1) {
        const int next = __ffs(left) - 1;
        const open_run run = {
            __shfl_sync(ALL_LANES, own.batch, next), __shfl_sync(ALL_LANES, own.first_query, next),
            __shfl_sync(ALL_LANES, own.queries, next), __shfl_sync(ALL_LANES, own.parts, next)};
        for (int query = warp % JOINED; query < run.queries; query += JOINED)
            join(results + (first_share + next) * KV_HEADS + kv_head, run, kv_head, query, ENDING);
    }
}
