// The way from token ids to logits, and the memory that it works in. The passes of a sequence and
// the steps of an engine both record it.
#pragma once

#include "model/model.h"
#include "model/recorder.h"

// Each is f32, with a row for each token of a pass unless it says otherwise.
typedef enum activation {
    HIDDEN,           // [dim]
    BRANCH,           // [dim]
    BLOCK_INPUTS,     // [blocks × block_input_dim]
    BLOCK_SPARE,      // the same
    QUANTIZED_INPUT,  // room for the f8_e4m3 that a product reads
    QUANTIZED_OUTPUT, // and for what it writes
    LAST_HIDDEN,      // each sequence's last row of HIDDEN
    LAST_MIXED,       // likewise of the widest scratch
    LOGITS,           // [vocab], for `logit_rows`
    FIRST_SCRATCH, // MOST_SCRATCH for each layer of the architecture's list, shared by all blocks
    ACTIVATION_COUNT = FIRST_SCRATCH + MOST_LAYERS * MOST_SCRATCH,
} activation;

// The most that any pass has.
typedef struct pass_limits {
    int64_t rows, sequences, logit_rows;
} pass_limits;

// Makes ACTIVATION_COUNT tensors. Free them even after a failure.
assay_status activations_open(assay_tensor *activations, const assay_model *model,
                              pass_limits limits, assay_error *error);
void activations_close(assay_tensor *activations);
int64_t activations_bytes(const assay_tensor *activations);

typedef struct forward_pass {
    const assay_model *model;
    const assay_tensor *activations;
    const layer_state *states; // by layer of the model's layout
    assay_tensor ids;
    bool every_row;     // has logits, and not only the last of each sequence
    int64_t most_slots; // that the layers are shown of a cache with no pages; 0: all
    bool skips_repeats; // of layers: such a pass is only good for compiling their kernels
} forward_pass;

// `pass` has its batch, its settings, its rows and where they lie in their texts. Returns the
// logits.
assay_tensor forward_record(const forward_pass *self, recorder *pass);
