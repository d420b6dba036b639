// Everything that Assay parses, as functions of arbitrary bytes. scripts/fuzz.sh drives them with
// libFuzzer, and test_mutations.c with a fixed series of damaged seeds.
#pragma once

#include "model/text/span.h"
#include "support/temporary.h"
#include "support/testing.h"

typedef void seed_visitor(span seed, void *user);

typedef struct seeding {
    const char *folder; // for files on the way
    seed_visitor *visit;
    void *user;
} seeding;

typedef struct fuzz_target {
    const char *name;
    void (*make_seeds)(const seeding *out); // sound inputs, each of which `run` must accept
    // Parses the input and uses the result, with an empty folder or its own to work in. Bad input
    // is an error; a broken promise fails the test.
    assay_status (*run)(const char *folder, span input, assay_error *error);
} fuzz_target;

extern const fuzz_target target_tensors, target_config, target_gguf_model, target_tokenizer_json,
    target_gguf_tokenizer, target_kernel_file, target_template, target_results, target_records,
    target_chat_template, target_request;

extern const fuzz_target *const fuzz_targets[]; // then NULL

// Runs a target, and holds its error to what callers are promised.
assay_status fuzz_run(const fuzz_target *self, const char *folder, span input, assay_error *error);

// For targets.
void seed_with_file(const seeding *out, const char *path);
test_path write_input(const char *folder, const char *name, span input);
span take_part(span *input); // up to a zero byte, for an input that is several files
