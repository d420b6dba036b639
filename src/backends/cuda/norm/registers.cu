// Reads each row once, and makes both passes over it in registers. row_share.cuh splits the work.
#include "norm/norm.cuh"
#include "norm/row_share.cuh"

KERNEL norm_registers(NORM_PARAMETERS) {
    const auto [batch, row, length] = own_row(batches, rows, dim);

    start_next_kernel();
    UNROLL
    for (int v = 0; v < VECTORS && blockIdx.x == 0; v++) {
        if (weight.present && column_of(v) < length)
            prefetch(weight.row().address(column_of(v)));
        if (CENTERED && bias.present && column_of(v) < length)
            prefetch(bias.row().address(column_of(v)));
    }
    wait_for_previous_kernel();

    floats<4> values[VECTORS];
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        values[v] = x.row(batch, row).load<4>(column_of(v), length);

    // An RMS norm's bias is a residual. It has rows, and is fetched along with x.
    floats<4> residuals[VECTORS];
    UNROLL
    for (int v = 0; v < VECTORS && !CENTERED; v++)
        residuals[v] = bias.row(batch, row).load<4>(column_of(v), bias.present ? length : 0);

    if constexpr (CENTERED) {
        float sum = 0;
        UNROLL
        for (int i = 0; i < 4 * VECTORS; i++)
            sum += values[i / 4][i % 4];
        const float mean = sum_over<LANES>(sum) / float(dim);
        UNROLL
        for (int i = 0; i < 4 * VECTORS; i++)
            if (column_of(i / 4) + (X_ALIGNED ? 0 : i % 4) < length)
                values[i / 4][i % 4] -= mean;
    }

    float squares = 0;
    UNROLL
    for (int i = 0; i < 4 * VECTORS; i++)
        squares = fmaf(values[i / 4][i % 4], values[i / 4][i % 4], squares);
    const float scale = inverse_deviation(sum_over<LANES>(squares), dim, eps);

    UNROLL
    for (int v = 0; v < VECTORS; v++) {
        floats<4> weights = weight.row().load<4>(column_of(v), weight.present ? length : 0);
        floats<4> biases =
            CENTERED ? bias.row().load<4>(column_of(v), bias.present ? length : 0) : residuals[v];
        UNROLL
        for (int i = 0; i < 4; i++)
            values[v][i] = scale_and_shift(values[v][i] * scale, weights[i], biases[i], gain);
    }
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        out.row(batch, row).store(column_of(v), length, values[v]);
}
