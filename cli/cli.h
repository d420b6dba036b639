// The `assay` command.
#pragma once

#include "base/text.h"
#include "harness/session/word_list.h"

typedef enum exit_status {
    EXIT_PASSED = 0,
    EXIT_FAILED = 1,    // a wrong result, a failed kernel or a regression
    EXIT_BAD_INPUT = 2, // bad usage, a bad file, or more memory than there is
    EXIT_NO_DEVICE = 3,
} exit_status;

// The command line after the command's name. Zero is "not given".
typedef struct options {
    word_list subjects; // OP, OP/VARIANT or a kernel file
    word_list settings; // name=value
    word_list inputs, peers;
    const char *device, *suite, *json, *csv;
    const char *seed, *threads, *seconds;
    const char *fail_above, *same_within, *output, *shard;
    bool forget;
    const char *timeout, *python, *dump, *problem;
    const char *model, *quantize, *context, *chunk;
    const char *prompt, *prompt_file, *system, *perplexity, *logits;
    const char *most_tokens, *temperature, *top_k, *top_p, *min_p;
    const char *repeat_penalty, *presence_penalty, *frequency_penalty;
    const char *chat_template, *variables, *messages, *tools, *think;
    word_list stops;
    const char *host, *port, *api_key, *api_key_file, *model_name;
    const char *sequences, *cache_tokens, *connections, *queue;
    word_list allowed_hosts, allowed_origins, ignored_fields;
    bool no_prefix_reuse, log_requests;
    bool chat, raw, control_tokens, invariant, speculate;
    char **command_line; // all of it, as `main` got it
    bool all, chosen, quick, hot, once, emit, compile_only, verbose, no_dependent_launch,
        default_limits, help;
    words respelled[MOST_WORDS]; // what some of the above point to
    int respelled_count;
} options;

// The commands, as bits, for saying which of them take an option.
typedef enum command_bit {
    FOR_DEVICES = 1,
    FOR_LIST = 2,
    FOR_CHECK = 4,
    FOR_BENCH = 8,
    FOR_COMPARE = 16,
    FOR_REPORT = 32,
    FOR_TUNE = 64,
    FOR_NEW = 128,
    FOR_RUN = 256,
    FOR_QUANTIZE = 512,
    FOR_SERVE = 1024,
    FOR_ANSWERS = FOR_RUN | FOR_SERVE, // those in which a model answers
    FOR_ALL = 0xffff,
} command_bit;

typedef struct command {
    const char *name, *usage, *summary;
    command_bit bit;
    // A failure is reported by its status. `*any_failed` is for results that were wrong.
    assay_status (*run)(const options *options, bool *any_failed, assay_error *error);
} command;

// TEXT is a VALUE that may look like an option. A SWITCH is a FLAG that is kept as a word, so that
// "false" differs from not given.
typedef enum option_kind { FLAG, SWITCH, VALUE, VALUES, TEXT, TEXTS } option_kind;

typedef struct option {
    const char *name, *placeholder;
    option_kind kind;
    size_t offset;
    unsigned commands;
    const char *summary;
} option;

// Each table ends with an entry that has no name.
extern const command known_commands[];
extern const option known_options[];
extern const char examples_help[], exit_statuses_help[];

// NULL for a word that is no option. It may go on with =VALUE.
const option *options_find(const char *word);

assay_status options_parse(const command *command, int count, char **arguments, options *self,
                           assay_error *error);
// Says how a list such as 50,257 was read.
void options_note_sweeps(const command *command, const options *self);
void options_print_help(const command *command);
void options_describe_settings(const command *command, text *out);

// `assay __manual` and `assay __complete WORD ...`, which serve the build and the shells, not
// users. The last word is the one that is being typed.
void manual_print(void);
void complete_print(int count, char **words);

// Reads the value of an option. Leaves `*result` as it is if that was not given.
assay_status options_read_count(const char *name, const char *value, uint64_t low, uint64_t high,
                                uint64_t *result, assay_error *error);

// As --device, --threads and the like ask.
assay_status options_read_device(const options *options, assay_device_options *result,
                                 assay_error *error);

// Opens that device, but by this `id`. Prints the device's warning, if `warns`.
assay_status options_open_device(const options *options, const char *id, bool warns,
                                 assay_device **result, assay_error *error);

assay_status command_devices(const options *options, bool *any_failed, assay_error *error);
assay_status command_list(const options *options, bool *any_failed, assay_error *error);
assay_status command_check(const options *options, bool *any_failed, assay_error *error);
assay_status command_new(const options *options, bool *any_failed, assay_error *error);
assay_status command_bench(const options *options, bool *any_failed, assay_error *error);
// What `tune` does where there are no times: it checks every candidate.
assay_status check_candidates(const options *options, bool *any_failed, assay_error *error);
assay_status command_tune(const options *options, bool *any_failed, assay_error *error);
assay_status command_compare(const options *options, bool *any_failed, assay_error *error);
assay_status command_report(const options *options, bool *any_failed, assay_error *error);
assay_status command_run(const options *options, bool *any_failed, assay_error *error);
assay_status command_serve(const options *options, bool *any_failed, assay_error *error);
assay_status command_quantize(const options *options, bool *any_failed, assay_error *error);
