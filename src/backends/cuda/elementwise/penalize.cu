#include "elementwise/runs.cuh"

KERNEL penalize(TENSOR(LOGITS) logits, TENSOR(COUNTS) counts, TENSOR(RECENT) recent,
                TENSOR(OUT) out, ELEMENTWISE_SHAPE, i64 tokens, float repetition, float presence,
                float frequency) {
    for_each_run(out, batches, rows, dim, [&](const run &at) {
        floats<4> values = at.load(logits);
        const i64 seen = recent.present ? tokens - (rows - 1 - at.row) : 0;
        UNROLL
        for (int i = 0; i < 4; i++) {
            const i64 id = at.column + i;
            if (id >= at.length)
                continue;
            const i64 earlier = counts.row(0, at.batch)[id];
            i64 count = earlier > 0 ? earlier : 0;
            for (i64 j = 0; j < seen; j++)
                count += i64(recent.row(0, at.batch)[j]) == id;
            if (earlier != 0 || count > 0)
                values[i] = values[i] > 0 ? values[i] / repetition : values[i] * repetition;
            if (count > 0)
                values[i] = values[i] - presence - float(count) * frequency;
        }
        return values;
    });
}
