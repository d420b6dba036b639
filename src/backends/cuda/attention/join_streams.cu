// Joins the parts of the runs that stream.cu has cut. A block takes the run that one worker left
// open, and a warp one of its queries, for which it loads BATCH parts before it uses any.
#include "attention/stream.cuh"

constexpr int RUNS = ceil_div(VALUE_DIM, 4 * WARP); // of 4 values, in a lane
constexpr int BATCH = RUNS == 1 ? 16 : RUNS == 2 ? 8 : 4;

KERNEL attention_join_streams(STREAM_PARAMETERS) {
    const int lane = threadIdx.x % WARP;
    start_next_kernel();
    wait_for_previous_kernel();
    const open_run run = open_runs[blockIdx.x];

    for (int query = threadIdx.x / WARP; query < run.queries; query += THREADS / WARP) {
        const int row = (run.first_query + query) / GROUP;
        const int head = blockIdx.x % KV_HEADS * GROUP + (run.first_query + query) % GROUP;
        auto part = [&](int i) -> const stream_result & {
            const worker_results &worker = results[blockIdx.x + i * KV_HEADS];
            return (i ? worker.continued : worker.begun)[query];
        };
        const float sink = ENDING.sink_of(head);
        softmax_state whole;
        floats<4> sums[RUNS] = {};
        for (int first = 0; first < run.parts; first += BATCH) {
            softmax_state own; // of the part first + lane mod BATCH
            if (first + lane % BATCH < run.parts)
                own = part(first + lane % BATCH).state;
            floats<4> loaded[BATCH][RUNS] = {};
            UNROLL
            for (int i = 0; i < BATCH * RUNS; i++) {
                const int column = 4 * (i % RUNS * WARP + lane);
                if (first + i / RUNS < run.parts && column < VALUE_DIM)
                    loaded[i / RUNS][i % RUNS] =
                        *(const floats<4> *)&part(first + i / RUNS).sums[column];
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
        ENDING.close(whole, sink, run.batch, row, head, lane == 0);
        UNROLL
        for (int i = 0; i < RUNS; i++) {
            UNROLL
            for (int j = 0; j < 4; j++)
                sums[i][j] = whole.of_splits(sums[i][j]);
            rows_of(out, run.batch).row(row, head).store(4 * (i * WARP + lane), VALUE_DIM, sums[i]);
        }
    }
}
