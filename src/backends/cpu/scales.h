// The scales of f8_e4m3 operands, as ops/scales.h lays them out.
#pragma once

#include <string.h>

#include "backends/cpu/runs.h"
#include "ops/scales.h"

// Multiplies `count` values of a row of `tensor`, from `column` on, by their scales if there are
// any.
SPECIALISED void apply_scales(const view *tensor, const view *scales, int64_t batch, int64_t row,
                              int64_t column, int64_t count, float *values) {
    for (int64_t done = 0; scales->rank && done < count;) {
        int64_t at = column + done, end = min_i64(done + SCALE_BLOCK - at % SCALE_BLOCK, count);
        run own =
            run_in_row(scales, batch, row >> scales_row_shift(scales, tensor), at / SCALE_BLOCK, 1);
        float scale = ((const float *)host_pointer(scales->address))[own.first];
        for (; done + 4 <= end; done += 4) {
            quad four;
            memcpy(&four, values + done, sizeof four);
            four *= scale;
            memcpy(values + done, &four, sizeof four);
        }
        for (; done < end; done++)
            values[done] *= scale;
    }
}
