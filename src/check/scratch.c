#include "check/scratch.h"

#include <string.h>

// Guard 2i comes before tensor i, and guard 2i + 1 after it. This is where one begins, counted from
// its tensor's start.
static int64_t guard_start(const test_case *test_case, int guard) {
    return guard % 2 ? test_case->scratch[guard / 2].bytes : -GUARD_BYTES;
}

static size_t guard_offset(probe_range memory, const test_case *test_case, int guard) {
    return (size_t)(memory.offset + test_case->scratch[guard / 2].offset +
                    guard_start(test_case, guard));
}

static void judge_guard(const test_case *test_case, int guard, const uint8_t *held, uint8_t poison,
                        verdict *verdict) {
    int64_t count = 0, first = 0;
    for (int i = 0; i < GUARD_BYTES; i++)
        if (held[i] != poison && count++ == 0)
            first = guard_start(test_case, guard) + i;
    if (count > 0)
        verdict_fail_outside(verdict, test_case->scratch[guard / 2].name, count, first,
                             test_case->scratch[guard / 2].bytes);
}

assay_status scratch_run_guarded(assay_batch *batch, const test_case *test_case, uint8_t poison,
                                 verdict *verdict, assay_error *error) {
    TRY(batch_restore_scratch(batch, error));
    probe_range memory = batch_last_scratch(batch);
    uint8_t held[GUARD_BYTES];
    memset(held, poison, sizeof held);
    for (int guard = 0; guard < 2 * test_case->scratch_count; guard++)
        TRY(assay_buffer_write(memory.buffer, guard_offset(memory, test_case, guard), held,
                               sizeof held, error));

    TRY(assay_batch_submit(batch, error));
    TRY(assay_batch_wait(batch, error));
    for (int guard = 0; guard < 2 * test_case->scratch_count; guard++) {
        TRY(assay_buffer_read(memory.buffer, guard_offset(memory, test_case, guard), held,
                              sizeof held, error));
        judge_guard(test_case, guard, held, poison, verdict);
    }
    return ASSAY_OK;
}
