// Models of three small layers, whose configs are in tests/data/models/ and whose weights follow
// from their names. scripts/make_model_fixtures.py builds the same ones for transformers.
#pragma once

#include <assay/model.h>
#include <jansson.h>

#include "support/devices.h"
#include "support/temporary.h"

enum { TINY_VOCAB = 96, TINY_TOKENS = 48 };

// How a model is to be written. Zero is a sound folder, in bf16.
typedef struct tiny_style {
    bool gguf;           // with matrices of mixed types, and no tokenizer
    bool sharded;        // a folder of two files and their index
    int vocab;           // in place of TINY_VOCAB, if it is not 0
    const char *changes; // JSON in single quotes, merged into the settings but not the tensors
    const char *shape;   // the same, but the tensors follow it
    const char *tensor;  // the name of one that is to be written wrongly:
    const char *rename;  // under this name, or left out if it is empty
    uint32_t gguf_type;  // or as this type, if that is not 0
    bool not_a_number;   // or with a first row of NaNs
    const char *extra;   // the name of one more tensor, a copy of the embedding
    float value_scale;   // layer 1's values are so many times larger, and its output undoes that

    // A folder's matrices in the blocks are rounded to f8_e4m3, with a scale for so many rows and
    // columns. `f8_suffix` ends the scales' names; without it, they are multiplied out into bf16.
    int f8_rows, f8_columns;
    const char *f8_suffix;
    float input_scale; // stored beside each such matrix, if it is not 0
    float cache_scale; // likewise for each layer's keys; its values have twice that
} tiny_style;

// Writes a model under a new name, in a folder that lasts until the program ends.
test_path tiny_model(const char *name, tiny_style style);

// These stay open until the next such call, or until tiny_close; a test need not free them.
assay_model *tiny_open(testbed *bed, const char *path, assay_type quantize);
assay_sequence *tiny_sequence(testbed *bed, const assay_sequence_options *options); // of that model
void tiny_close(void);

// For `main`. Each returns the exit status, and closes what the tests have left open. The second
// fills in `bed`, with a CPU of one thread.
int tiny_run_on_every_device(const struct CMUnitTest *tests, int count);
int tiny_run_on_cpu(testbed *bed, const struct CMUnitTest *tests, int count);

// Has the sequence believe that its device is full once its cache has so many positions. WebGPU
// does not say how much memory it has, so this does nothing there.
void tiny_leave_room(assay_sequence *sequence, int64_t positions);

// The TINY_TOKENS that transformers was given.
const int32_t *tiny_tokens(void);

// Feeds all of them to an empty sequence, `chunk` at a time. Returns every token's logits.
float *tiny_logits(testbed *bed, assay_sequence *sequence, size_t chunk);

// A text that assay_generate adds to, with `.visit = keep_token` and this as `.user`.
typedef struct written {
    int32_t tokens[256];
    size_t count, stop_at; // the visitor ends it with so many
    assay_generation_report report;
    bool failed;
} written;

bool keep_token(int32_t token, const char *text, size_t bytes, void *user);

// A GPU in software takes a second for each new kernel, so it gets fewer combinations.
static inline bool is_in_software(const testbed *bed) {
    return assay_device_describe(bed->device)->is_emulated;
}
