// What `assay run` and `assay bench --model` share, and the parts of `assay run`.
#pragma once

#include <assay/model.h>

#include "base/text.h"
#include "cli.h"

typedef struct model_setup {
    assay_model_options model;
    assay_sequence_options sequence;
    uint64_t prefill_tokens, decode_tokens; // for a benchmark
} model_setup;

// model_setup.c
assay_status model_setup_read(const options *options, model_setup *self, assay_error *error);

// The most tokens in a text: --context, or else all that the model was `trained` for.
int64_t model_setup_context(const model_setup *self, int64_t trained);

typedef struct model_run {
    const options *options;
    model_setup setup;
    assay_generation generation; // as far as the options say
    int64_t trained_context;
    assay_tokenizer *tokenizer;
    assay_tokens tokens;
    assay_device *device;
    assay_model *model;
    assay_sequence *sequence;
} model_run;

// run.c. Loading is left until the text is known to be sound, and how long it is.
assay_status run_load(model_run *self, assay_error *error);
assay_status run_read_text(const char *path, text *contents, assay_error *error);

// Drops what belongs to the file and not to its text: a byte-order mark, and the last line's end.
assay_status run_tidy_text(const char *name, text *contents, assay_error *error);

// conversation.c
assay_status run_conversation(model_run *self, assay_error *error);

// scores.c
assay_status run_write_logits(model_run *self, assay_error *error);
assay_status run_perplexity(model_run *self, assay_error *error);
