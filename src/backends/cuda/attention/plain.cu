// One pass for each head of each row. Takes any valid call.
//
// A block walks its keys THREADS at a time. Each thread scores one of them; then each takes 4
// values of the result, and adds up all of them. A head of more than 4 × THREADS values takes
// further passes.
#include "attention/sequence.cuh"

KERNEL attention_plain(ATTENTION_PARAMETERS) {
    __shared__ float weights[THREADS];
    const int head = blockIdx.x % HEADS, row = blockIdx.x / HEADS % rows;
    const i64 batch = blockIdx.x / HEADS / rows;
    start_next_kernel();
    const sequence own = SEQUENCE(batch, head / GROUP);
    own.wait();
    const key_range seen = own.seen_by(row);

    for (int column = 4 * threadIdx.x; column < ceil_div(VALUE_DIM, 4 * THREADS) * 4 * THREADS;
         column += 4 * THREADS) {
        softmax_state state;
        floats<4> sums = {};
        for (int first = seen.begin; first < seen.end; first += THREADS) {
            const int at = first + threadIdx.x, count = min(seen.end - first, THREADS);
            float product = 0;
            for (int start = 0; start < HEAD_DIM; start += 4) {
                floats<4> query = rows_of(q, batch).row(row, head).load<4>(start, HEAD_DIM);
                floats<4> key = own.load(own.keys, seen.nearest(at), start);
                UNROLL
                for (int i = 0; i < 4; i++)
                    product = fmaf(query[i], key[i], product);
            }
            const float score = own.score(product * scale, row, at);
            const float factor = state.raise_to(max_over<THREADS>(score));
            weights[threadIdx.x] = state.weight_of(score);
            state.total +=
                sum_over<THREADS>(state.weight_of(score)); // its barriers publish `weights`

            UNROLL
            for (int i = 0; i < 4; i++)
                sums[i] *= factor;
            for (int key = 0; key < count; key++) {
                floats<4> value = own.load(own.values, first + key, column);
                UNROLL
                for (int i = 0; i < 4; i++)
                    sums[i] = fmaf(weights[key], value[i], sums[i]);
            }
        }
        ENDING.close(state, ENDING.sink_of(head), batch, row, head, column == 0);
        UNROLL
        for (int i = 0; i < 4; i++)
            sums[i] = state.normalized(sums[i]);
        rows_of(out, batch).row(row, head).store(column, VALUE_DIM, sums);
    }
}
