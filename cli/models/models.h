// What `assay run`, `serve` and `bench --model` share, and the parts of `assay run`.
#pragma once

#include <assay/engine.h>
#include <limits.h>
#include <signal.h>

#include "base/text.h"
#include "cli.h"

typedef struct model_setup {
    assay_model_options model;
    assay_sequence_options sequence;
    uint64_t prefill_tokens, decode_tokens; // for a benchmark
    uint64_t sequences;                     // likewise; 0: one, with no engine
} model_setup;

// model_setup.c
assay_status model_setup_read(const options *options, bool is_bench, model_setup *self,
                              assay_error *error);

assay_engine_options model_setup_engine(const model_setup *self);

// The most tokens in a text: --context, or else all that the model was `trained` for.
int64_t model_setup_context(const model_setup *self, int64_t trained);

// generation.c: what the options say; and then, where they say nothing, what the model's files do.
assay_status generation_read(const options *options, assay_generation *self, assay_error *error);
void generation_follow_model(const options *options, const assay_sampling *own,
                             assay_generation *self);

// The strings of --stop, with their backslash escapes read.
typedef struct stop_strings {
    text all; // each ends with a zero byte
    const char *each[MOST_WORDS];
} stop_strings;

assay_status generation_read_stops(const options *options, stop_strings *stops,
                                   assay_generation *self, assay_error *error);

typedef struct model_run {
    const options *options;
    char path[PATH_MAX]; // of the model
    model_setup setup;
    assay_generation generation; // as far as the options say
    stop_strings stops;
    int64_t trained_context;
    assay_sampling own_sampling;
    assay_tokenizer *tokenizer;
    assay_tokens tokens;
    assay_device *device;
    size_t warning_length; // of the device's, that has been printed
    assay_model *model;
    assay_sequence *sequence;
} model_run;

// run.c. The first downloads the model if it must, and reads no weights.
assay_status run_find_model(model_run *self, assay_error *error);
assay_status run_open_tokenizer(model_run *self, assay_error *error);
void run_free(model_run *self);

// Loading is left until the text is known to be sound, and how long it is. The second also makes
// the sequence.
assay_status run_load_model(model_run *self, assay_error *error);
assay_status run_load(model_run *self, assay_error *error);

// One of those that need a chat template; NULL if none was given.
const char *run_option_for_turns(const options *options);

// The first tidies the text. The second, for Jinja and JSON, leaves its last line's end, and
// refuses what is not UTF-8.
assay_status run_read_text(const char *path, text *contents, assay_error *error);
assay_status run_read_file(const char *path, text *contents, assay_error *error);

// Drops what belongs to the file and not to its text: a byte-order mark, and the last line's end.
assay_status run_tidy_text(const char *name, text *contents, assay_error *error);

// template_file.c
assay_status run_read_template(const options *options, text *source, assay_error *error);

// answer.c. Writes what follows `tokens` to standard output and to `answer`, and then the counts.
// It stops early once `*is_interrupted` is set.
assay_status run_answer(model_run *self, const volatile sig_atomic_t *is_interrupted, text *answer,
                        assay_error *error);

// conversation.c
assay_status run_conversation(model_run *self, assay_error *error);

// scores.c
assay_status run_write_logits(model_run *self, assay_error *error);
assay_status run_perplexity(model_run *self, assay_error *error);
