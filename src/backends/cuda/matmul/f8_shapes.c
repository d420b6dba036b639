// Shapes for f8_warpgroups.cu: the one for which a model of its time, in cycles, is least.
#include <math.h>
#include <stdlib.h>

#include "backends/cuda/matmul/shapes.h"
#include "backends/cuda/matmul/tile_plans.h"

f8_memory shape_f8_memory(const capabilities *device, f8_shape shape) {
    enum { BARRIER_BYTES = 1024 + 16, MOST_STAGES = 24 };
    int fixed = BARRIER_BYTES +
                shape.tile_a * shape.tile_b / shape.split * (shape.split - 1) * (int)sizeof(float);
    int stage = (shape.tile_a + shape.tile_b) * (TILE_LINE_BYTES + (int)sizeof(float));
    int stages = (int)min_i64((device->shared_bytes - fixed) / stage, MOST_STAGES);
    return (f8_memory){.stages = stages, .bytes = fixed + stages * stage};
}

f8_shape shape_for_f8_warpgroups(const problem *problem, const capabilities *device) {
    (void)device;
    int64_t m = problem->axes[MATMUL_M];
    if (matmul_quantizes(problem))
        return (f8_shape){m <= 64 ? 64 : 128, 256, m > 128 ? 2 : 1, 1, 1, 0};
    int64_t n = problem->axes[MATMUL_N];
    if (m <= 128)
        return (f8_shape){n > 8448 ? 128 : 64,
                          (int)round_up(m, 16),
                          1,
                          1,
                          n <= 4224 && !problem->invariant && problem->axes[MATMUL_K] >= 1024 ? 2
                                                                                              : 1,
                          1};
    return (f8_shape){128, matmul_tile_count(problem, 128, 128) <= 132 ? 128 : 256, 2, 1, 1, 0};
}
