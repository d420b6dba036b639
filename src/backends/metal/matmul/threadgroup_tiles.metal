// The first rung of the ladder: 16 × 16 outputs for a threadgroup, one for each thread. For each 16
// columns of x and of w, every thread brings one value of each into threadgroup memory, where 16
// threads read it. Takes any valid call.
#include "matmul/product.mh"

CONSTANT int SIDE = 16;

kernel void matmul_threadgroup_tiles(PRODUCT_PARAMETERS,
                                     uint member [[thread_index_in_threadgroup]]) {
    threadgroup float x_tile[SIDE][SIDE + 1];
    threadgroup float w_tile[SIDE][SIDE + 1]; // the spare column spreads a column over the banks
    const product_tile tile = tile_of(args, group, SIDE, SIDE);
    const int down = int(member) / SIDE, across = int(member) % SIDE;
    const source_row x_row =
        source_at(x, args.x, 0, tile.batch, lesser(tile.row + down, args.m - 1));
    const long w_row = lesser(tile.column + down, args.n - 1);

    float sum = 0.0f;
    for (long first = 0; first < args.k; first += SIDE) {
        const long at = first + across;
        x_tile[down][across] = at < args.k ? load_one(x_row, at) : 0.0f;
        w_tile[down][across] = at < args.k ? weight_at(w, args.w, tile.batch, w_row, at) : 0.0f;
        threadgroup_barrier(mem_flags::mem_threadgroup);
        for (int i = 0; i < SIDE; i++)
            sum = fma(x_tile[down][i], w_tile[across][i], sum);
        threadgroup_barrier(mem_flags::mem_threadgroup);
    }
    const long row = tile.row + down, column = tile.column + across;
    if (row < args.m && column < args.n)
        write_output(args, biases, residual, out, tile.batch, row, column, sum, 0.0f, 1.0f);
}
