#include "elementwise/runs.cuh"

KERNEL embedding(TENSOR(TABLE) table, TENSOR(IDS) ids, TENSOR(OUT) out, i64 rows, i64 vocab,
                 i64 dim, float scale, int *clamped) {
    for_each_run(out, 1, rows, dim, [&](run at) {
        at.row = clamp_and_flag<i64>(ids.row()[at.row], 0, vocab - 1, clamped);
        return map(at.load(table), [&](float value) { return value * scale; });
    });
}
