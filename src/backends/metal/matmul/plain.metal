// A thread for each output, which walks along k. Takes any valid call.
#include "matmul/scales.mh"

kernel void matmul_plain(PRODUCT_PARAMETERS, uint member [[thread_index_in_threadgroup]]) {
    long index = long(group) * THREADS + long(member);
    const long column = take_digit(index, args.n), row = take_digit(index, args.m), batch = index;
    if (batch >= args.batches)
        return;
    const source_row activations = source_at(x, args.x, 0, batch, row);
    float sum = 0.0f;
    for (long at = 0; at < args.k; at += 4)
        sum = add_products(sum, load_four(activations, at, args.k) * X_SCALE(batch, row, at),
                           weights_at(w, args.w, batch, column, at, args.k) *
                               W_SCALE(batch, column, at));
    write_output(args, biases, residual, out, batch, row, column, sum, 0.0f, 1.0f);
}
