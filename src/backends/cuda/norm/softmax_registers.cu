// Reads each row once, into registers. row_share.cuh splits the work.
#include "common/reduce.cuh"
#include "common/tensor.cuh"
#include "norm/row_share.cuh"

KERNEL softmax_registers(TENSOR(X) x, TENSOR(OUT) out, i64 batches, i64 rows, i64 dim) {
    const auto [batch, row, length] = own_row(batches, rows, dim);

    start_next_kernel();
    wait_for_previous_kernel();
    floats<4> values[VECTORS];
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        values[v] = x.row(batch, row).load<4>(column_of(v), length);

    float largest = -INFINITY, total = 0;
    UNROLL
    for (int i = 0; i < 4 * VECTORS; i++) {
        float &value = values[i / 4][i % 4];
        value = column_of(i / 4) + i % 4 < length ? value : -INFINITY;
        largest = fmaxf(largest, value);
    }
    largest = max_over<LANES>(largest);
    UNROLL
    for (int i = 0; i < 4 * VECTORS; i++) {
        float &value = values[i / 4][i % 4];
        total += value = value == -INFINITY ? 0 : expf(value - largest);
    }
    total = sum_over<LANES>(total);
    const float scale = total == 0 ? 0 : 1 / total; // 0 if all are masked

    UNROLL
    for (int v = 0; v < VECTORS; v++) {
        UNROLL
        for (int i = 0; i < 4; i++)
            values[v][i] *= scale;
        out.row(batch, row).store(column_of(v), length, values[v]);
    }
}
