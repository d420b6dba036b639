// One decoder layer in the style of Qwen3, as a list of cases and the wires between them.
#pragma once

#include "harness/check/chain.h"

// Only the names of a layer's settings, so that a layer is swept and described as a case is.
extern const op op_layer;

typedef enum layer_part {
    PART_PRODUCTS,
    PART_NORMS,
    PART_ROPE,
    PART_ATTENTION,
    PART_GATE,
    PART_COPIES_AND_ADDS,
    PART_COUNT,
} layer_part;

typedef struct layer_step {
    const char *label;
    layer_part part;
    const op *op;
    const char *settings; // a value may be the name of one of the layer's
    wiring wiring;
} layer_step;

enum { LAYER_STEP_COUNT = 18 };

extern const layer_step layer_steps[LAYER_STEP_COUNT];

// Appends a layer for each combination of the settings: with f32 and bf16 weights, unless they say.
assay_status layer_sweep(case_list *layers, const char *const *settings, int setting_count,
                         assay_error *error);

// The case that a step of a layer is.
assay_status layer_step_case(const test_case *layer, int step, test_case *result,
                             assay_error *error);

// Appends the cases of a layer's steps, but for those that the list has already.
assay_status layer_add_cases(const test_case *layer, case_list *cases, assay_error *error);
