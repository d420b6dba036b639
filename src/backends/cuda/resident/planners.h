// What the functions that recognise stages share.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "backends/cuda/resident/stages.h"
#include "base/sizes.h"

enum { CHUNK_BYTES = 37 * KIB }; // the most that one takes of the ring

// As stage_plan_for, for one kind of op.
typedef bool stage_planner(const step *steps, int count, const capabilities *device,
                           stage_plan *result);

stage_planner stage_plan_product, stage_plan_ordered_product,
    stage_plan_few_outputs;                                       // product_stages.c
stage_planner stage_plan_attention, stage_plan_ordered_attention; // attention_stages.c

// NULL unless the step launches this kernel.
static inline const dispatch *launch_of(const step *self, const char *entry) {
    for (int i = 0; i < self->plan.dispatch_count && self->variant->form == VARIANT_PLANS; i++)
        if (strcmp(self->plan.dispatches[i].entry, entry) == 0)
            return &self->plan.dispatches[i];
    return NULL;
}

static inline stage_part part_of(const step *step, const char *entry, const char *source) {
    return (stage_part){source, step, launch_of(step, entry)};
}

// One of the launch's counts; 1 if it has no such define.
static inline int64_t defined(stage_part part, const char *name) {
    for (int i = 0; i < part.launch->define_count; i++)
        if (strcmp(part.launch->defines[i].name, name) == 0)
            return strtol(part.launch->defines[i].value, NULL, 10);
    return 1;
}

static inline void define_for(stage_plan *self, const char *name, int64_t value) {
    int i = 0;
    while (i < self->define_count && strcmp(self->defines[i].name, name) != 0)
        i++;
    self->defines[i] = (stage_define){name, value};
    self->define_count += i == self->define_count;
}
