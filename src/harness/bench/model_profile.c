// Where the time of one pass of a model goes.
#include <stdio.h>
#include <string.h>

#include "harness/bench/model_phase.h"
#include "runtime/batch_state.h"

// The variants of a stage's dispatches. An op that was lowered to plainer ones has several.
static assay_status name_variants(assay_batch *batch, int first, int count, kernel_time *entry,
                                  assay_error *error) {
    const char *previous = NULL;
    for (int i = first; i < first + count; i++) {
        assay_dispatch_info info = {.size = sizeof info};
        TRY(assay_batch_describe_dispatch(batch, i, &info, error));
        if (!previous || strcmp(previous, info.variant) != 0)
            string_append_item(entry->variant, sizeof entry->variant, info.variant);
        previous = info.variant;
    }
    return ASSAY_OK;
}

static void add_time(model_phase *phase, const kernel_time *entry) {
    kernel_time *known = phase->kernels, *end = known + phase->kernel_count;
    while (known < end &&
           (strcmp(known->step, entry->step) != 0 || strcmp(known->variant, entry->variant) != 0))
        known++;
    if (known < end) {
        known->launches += entry->launches;
        known->time_us += entry->time_us;
    } else if (phase->kernel_count < MOST_KERNEL_TIMES) {
        phase->kernels[phase->kernel_count++] = *entry;
    }
}

static assay_status profile(assay_batch *batch, int submits, model_phase *phase,
                            assay_error *error) {
    for (int i = 0; i < submits; i++)
        TRY(assay_batch_submit(batch, error));
    const assay_batch_profile *profile = assay_batch_read_profile(batch, error);
    if (!profile)
        return error->status;
    int dispatch = 0;
    for (const assay_stage *stage = profile->stages; stage < profile->stages + profile->stage_count;
         dispatch += stage++->dispatches) {
        kernel_time entry = {.launches = stage->dispatches, .time_us = stage->device_us};
        snprintf(entry.step, sizeof entry.step, "%s", stage->name);
        TRY(name_variants(batch, dispatch, stage->dispatches, &entry, error));
        add_time(phase, &entry);
    }
    return ASSAY_OK;
}

assay_status model_profile(assay_batch *batch, model_phase *phase, assay_error *error) {
    // A GPU's first replay of a batch is slower than the rest.
    bool is_on_host = batch && batch->program.device->info.is_cpu;
    assay_status status = profile(batch, is_on_host ? 1 : 3, phase, error);
    assay_batch_free(batch);
    return status;
}
