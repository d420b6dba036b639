#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/spelling.h"
#include "base/team.h"
#include "cli.h"
#include "formats/names.h"
#include "harness/check/pattern.h"

#define AT(field) offsetof(options, field)
#define FOR_RUNS (FOR_CHECK | FOR_BENCH)
#define FOR_CASES (FOR_RUNS | FOR_TUNE)
#define FOR_MODELS (FOR_ANSWERS | FOR_BENCH)

// clang-format off
const option known_options[] = {
    {"--port", "N", VALUE, AT(port), FOR_SERVE, "the port to listen on (8000); 0 for any that is free"},
    {"--host", "ADDRESS", VALUE, AT(host), FOR_SERVE, "the address to listen on (127.0.0.1); any but loopback needs an API key"},
    {"--api-key-file", "FILE", VALUE, AT(api_key_file), FOR_SERVE, "has the key that clients must send; or set ASSAY_API_KEY"},
    {"--api-key", "KEY", VALUE, AT(api_key), FOR_SERVE, "the key itself, where others on this machine can see it"},
    {"--allow-host", "NAME", VALUES, AT(allowed_hosts), FOR_SERVE, "another name that clients may call the server by; it may be given again"},
    {"--allow-origin", "URL", VALUES, AT(allowed_origins), FOR_SERVE, "a site whose pages may call the server; likewise"},
    {"--ignore-field", "NAME", VALUES, AT(ignored_fields), FOR_SERVE, "take no notice of this field of requests, or of a tool's strict; likewise"},
    {"--name", "NAME", VALUE, AT(model_name), FOR_SERVE, "what the API calls the model; by default, its own name"},
    {"--connections", "N", VALUE, AT(connections), FOR_SERVE, "the most that may be open (3072)"},
    {"--queue", "N", VALUE, AT(queue), FOR_SERVE, "the most sequences that may be running or waiting (2048)"},
    {"--sequences", "N", VALUE, AT(sequences), FOR_SERVE, "the most that run at once; by default, what suits the device"},
    {"--cache-tokens", "N", VALUE, AT(cache_tokens), FOR_SERVE, "the size of the KV cache that they share; by default, what fits"},
    {"--no-prefix-reuse", "", FLAG, AT(no_prefix_reuse), FOR_SERVE, "compute every prompt anew, so that none tells of another"},
    {"--log-requests", "", FLAG, AT(log_requests), FOR_SERVE, "write each one's status, time and counts of tokens to standard error"},
    {"-p", "TEXT", TEXT, AT(prompt), FOR_RUN, "the prompt; it follows any text that is piped in"},
    {"-f", "FILE", VALUE, AT(prompt_file), FOR_RUN, "take the prompt from a file; - for standard input"},
    {"--chat", "", FLAG, AT(chat), FOR_RUN, "hold a conversation, a line for each turn; the default in a terminal"},
    {"--system", "TEXT", TEXT, AT(system), FOR_RUN, "the system prompt"},
    {"--raw", "", FLAG, AT(raw), FOR_RUN, "continue the prompt as it is, without the chat format"},
    {"--control-tokens", "", FLAG, AT(control_tokens), FOR_ANSWERS, "let a prompt that is no chat spell control tokens, such as <|im_end|>"},
    {"--think", "", SWITCH, AT(think), FOR_ANSWERS, "have a model think before it answers; --think=false has it not"},
    {"--chat-template", "FILE", VALUE, AT(chat_template), FOR_ANSWERS, "a Jinja template, in place of the model's own"},
    {"--variables", "JSON", VALUE, AT(variables), FOR_ANSWERS, "more variables for the template, as an object"},
    {"--messages", "FILE", VALUE, AT(messages), FOR_RUN, "the conversation so far, as a JSON array"},
    {"--tools", "FILE", VALUE, AT(tools), FOR_RUN, "the schemas of tools that the model may call, likewise"},
    {"-n", "N", VALUE, AT(most_tokens), FOR_RUN, "the most tokens in an answer; -1 for no limit"},
    {"--stop", "TEXT", TEXTS, AT(stops), FOR_RUN, "end an answer before this text; it may be given again"},
    {"--temperature", "T", VALUE, AT(temperature), FOR_RUN, "0 is greedy; this and the next six default to the model's own"},
    {"--top-k", "K", VALUE, AT(top_k), FOR_RUN, "draw from the best K tokens; 0 for all"},
    {"--top-p", "P", VALUE, AT(top_p), FOR_RUN, "and from the best that hold this much probability"},
    {"--min-p", "P", VALUE, AT(min_p), FOR_RUN, "and from those with this share of the best one's"},
    {"--repeat-penalty", "R", VALUE, AT(repeat_penalty), FOR_RUN, "divides the logits of tokens in the text; 1 is none"},
    {"--presence-penalty", "X", VALUE, AT(presence_penalty), FOR_RUN, "is taken from those of tokens in the answer"},
    {"--frequency-penalty", "X", VALUE, AT(frequency_penalty), FOR_RUN, "likewise, for each time that they are in it"},
    {"--speculate", "", FLAG, AT(speculate), FOR_RUN, "draft tokens from the text so far; the answer is the same"},
    {"--perplexity", "FILE", VALUE, AT(perplexity), FOR_RUN, "score a text as llama-perplexity does, instead"},
    {"--logits", "FILE", VALUE, AT(logits), FOR_RUN, "write the logits after each token of the prompt as .npy, instead"},
    {"--device", "ID", VALUE, AT(device), FOR_CASES | FOR_ANSWERS, "cuda[:N], webgpu[:N] or cpu; the default is the best there is"},
    {"--input", "NAME=FILE[:TENSOR]", VALUES, AT(inputs), FOR_RUNS, "take an operand from a .npy, safetensors or GGUF file"},
    {"--vs", "PEER", VALUES, AT(peers), FOR_RUNS, "add cublas or openblas as a rival"},
    {"--problem", "PATH", VALUE, AT(problem), FOR_RUNS, "the files are solutions to a KernelBench, GPU MODE or SOL-ExecBench problem"},
    {"--quick", "", FLAG, AT(quick), FOR_CHECK, "only small cases that reach every variant"},
    {"--chosen", "", FLAG, AT(chosen), FOR_CHECK, "only the variants that the library would choose"},
    {"--suite", "NAME", VALUE, AT(suite), FOR_BENCH | FOR_TUNE, "run a named list of cases, such as stream, decode, ladders or layer"},
    {"--model", "PATH", VALUE, AT(model), FOR_MODELS, "a whole model: a GGUF file, a Hugging Face folder, or owner/name[:TYPE]"},
    {"--quantize", "TYPE", VALUE, AT(quantize), FOR_MODELS, "convert a model while loading it: q4_0, q8_0, q4_k and so on"},
    {"--context", "N", VALUE, AT(context), FOR_MODELS, "the most tokens in a text; by default, the model's own"},
    {"--chunk", "N", VALUE, AT(chunk), FOR_MODELS, "the most tokens of a prompt to compute at once (512)"},
    {"--invariant", "", FLAG, AT(invariant), FOR_MODELS, "give a model's logits the same bits in chunks of any size"},
    {"--all", "", FLAG, AT(all), FOR_BENCH, "time every variant, not only the library's choice"},
    {"--hot", "", FLAG, AT(hot), FOR_BENCH, "leave the operands in the caches"},
    {"--seconds", "S", VALUE, AT(seconds), FOR_BENCH | FOR_TUNE, "the most time to sample one variant for (0.5)"},
    {"--once", "", FLAG, AT(once), FOR_BENCH, "launch once and time nothing, for a profiler"},
    {"--emit", "", FLAG, AT(emit), FOR_RUNS, "print the kernels' expanded source instead"},
    {"--compile-only", "", FLAG, AT(compile_only), FOR_CHECK, "only compile kernel files, with no GPU, and show their registers"},
    {"--dump", "DIR", VALUE, AT(dump), FOR_RUNS, "write the inputs, the outputs and the reference's as .npy"},
    {"--timeout", "S", VALUE, AT(timeout), FOR_CASES, "the most time for a kernel file on one set of inputs (60; in Python 300)"},
    {"--python", "PROGRAM", VALUE, AT(python), FOR_CASES, "runs Python kernel files, references and solutions (python3)"},
    {"--json", "FILE", VALUE, AT(json), FOR_RUNS, "write the results as JSON; - for standard output"},
    {"--csv", "FILE", VALUE, AT(csv), FOR_RUNS, "the same as CSV"},
    {"--seed", "N", VALUE, AT(seed), FOR_CASES | FOR_RUN, "draw the same random numbers as an earlier run"},
    {"--threads", "N", VALUE, AT(threads), FOR_CASES | FOR_ANSWERS, "threads of the CPU device"},
    {"--no-dependent-launch", "", FLAG, AT(no_dependent_launch), FOR_RUNS | FOR_ANSWERS, "start each kernel only when the last has ended"},
    {"--default-limits", "", FLAG, AT(default_limits), FOR_RUNS | FOR_ANSWERS, "hold WebGPU to the limits and features that every adapter has"},
    {"--verbose", "", FLAG, AT(verbose), FOR_RUNS, "show more about each row, and every variant that refuses"},
    {"--shard", "I/N", VALUE, AT(shard), FOR_CHECK | FOR_TUNE, "do one of N parts of the work, for N processes to share it"},
    {"--forget", "", FLAG, AT(forget), FOR_TUNE, "remove the records of these cases instead"},
    {"--fail-above", "PERCENT", VALUE, AT(fail_above), FOR_COMPARE, "exit with 1 if a case is surely slower by more than this"},
    {"--same-within", "PERCENT", VALUE, AT(same_within), FOR_COMPARE, "the largest change that counts as none (2)"},
    {"-o", "FILE", VALUE, AT(output), FOR_REPORT, "the page to write; - for standard output"},
    {"--help", "", FLAG, AT(help), FOR_ALL, "show this"},
    {0},
};

// Other spellings, most of them llama.cpp's or vLLM's, and the options that they stand for.
static const struct { const char *spelling, *name; } aliases[] = {
    {"-h", "--help"}, {"-m", "--model"}, {"-hf", "--model"}, {"-t", "--threads"}, {"-s", "--seed"},
    {"-c", "--context"}, {"--ctx-size", "--context"}, {"--prompt", "-p"}, {"--file", "-f"},
    {"--predict", "-n"}, {"--n-predict", "-n"}, {"--temp", "--temperature"},
    {"--repetition-penalty", "--repeat-penalty"}, {"-sys", "--system"}, {"--system-prompt", "--system"},
    {"-cnv", "--chat"}, {"--conversation", "--chat"}, {"-r", "--stop"}, {"--reverse-prompt", "--stop"},
    {"--chat-template-file", "--chat-template"}, {"--chat-template-kwargs", "--variables"},
    {"--max-model-len", "--context"}, {"--max-num-seqs", "--sequences"}, {"--parallel", "--sequences"},
    {"--served-model-name", "--name"}, {"--alias", "--name"},
};

// What people bring to `assay run` and `assay serve` from other programs, and what to do instead.
#define ON_ONE_DEVICE "the whole model runs on one device, which --device chooses"
#define PARSED "serve finds reasoning and calls of tools in the model's own format by itself"
#define WITHOUT_CHAT "-p gives one answer, and --raw continues a text without the chat template"
static const struct { const char *spelling, *advice; } foreign_options[] = {
    {"-ngl", ON_ONE_DEVICE}, {"--gpu-layers", ON_ONE_DEVICE}, {"--n-gpu-layers", ON_ONE_DEVICE},
    {"-no-cnv", WITHOUT_CHAT}, {"--no-conversation", WITHOUT_CHAT},
    {"--jinja", "leave it out, since the model's Jinja template is used by default"},
    {"--no-think", "use --think=false"}, {"--nothink", "use --think=false"},
    {"--tensor-parallel-size", ON_ONE_DEVICE},
    {"--enable-auto-tool-choice", PARSED}, {"--tool-call-parser", PARSED}, {"--reasoning-parser", PARSED},
};
// clang-format on

static assay_status append(word_list *list, const char *word, assay_error *error) {
    if (list->count == MOST_WORDS)
        return REFUSE(error, "too many arguments like '%s'; the limit is %d", word, MOST_WORDS);
    list->words[list->count++] = word;
    return ASSAY_OK;
}

const option *options_find(const char *word) {
    size_t length = strcspn(word, "=");
    for (const option *next = known_options; next->name; next++)
        if (strlen(next->name) == length && strncmp(next->name, word, length) == 0)
            return next;
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (strlen(aliases[i].spelling) == length &&
            strncmp(aliases[i].spelling, word, length) == 0)
            return options_find(aliases[i].name);
    return NULL;
}

static assay_status store(const option *option, const char *value, options *self,
                          assay_error *error) {
    void *field = (char *)self + option->offset;
    if (option->kind == FLAG) {
        *(bool *)field = true;
        if (value && !truth_find(value, field))
            return REFUSE(error, "%s takes no value but true or false", option->name);
        return ASSAY_OK;
    }
    value = value || option->kind != SWITCH ? value : "true";
    if (!value || !*value || (option->kind < TEXT && strncmp(value, "--", 2) == 0))
        return REFUSE(error, "%s needs a value: %s %s", option->name, option->name,
                      option->placeholder);
    if (option->kind == VALUES || option->kind == TEXTS)
        return append(field, value, error);
    if (*(const char **)field)
        return REFUSE(error, "%s is given twice", option->name);
    *(const char **)field = value;
    return ASSAY_OK;
}

static assay_status refuse_option(const command *command, const char *word, assay_error *error) {
    char typed[64] = "", known[1024] = "";
    string_append(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    for (int i = 0; i < COUNT_OF(foreign_options) && command->bit & FOR_ANSWERS; i++)
        if (strcmp(typed, foreign_options[i].spelling) == 0)
            return REFUSE(error, "%s has no option '%s'; %s", command->name, typed,
                          foreign_options[i].advice);
    for (const option *next = known_options; next->name; next++)
        if (next->commands & command->bit)
            string_append_item(known, sizeof known, next->name);
    return REFUSE(error, "%s has no option '%s'%s; see assay %s --help", command->name, word,
                  spelling_hint(typed, known).string, command->name);
}

// Gives the word in lower case, and a type by our own name. If that is another word, it is kept in
// the options.
static const char *respell(options *self, const char *word) {
    words spelled = {""};
    if (!word || strlen(word) >= sizeof spelled.string || self->respelled_count == MOST_WORDS)
        return word;
    const char *equals = strchr(word, '='), *value = equals ? equals + 1 : word;
    string_append(spelled.string, sizeof spelled.string, "%.*s%s", (int)(value - word), word,
                  type_spelling(value));
    for (char *letter = spelled.string; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (strcmp(spelled.string, word) == 0)
        return word;
    self->respelled[self->respelled_count] = spelled;
    return self->respelled[self->respelled_count++].string;
}

// Settings of cases are left to their readers, since a kernel file's words are its own.
static void respell_names(const command *command, options *self) {
    self->device = respell(self, self->device);
    self->quantize = respell(self, self->quantize);
    for (int i = 0; i < self->peers.count; i++)
        self->peers.words[i] = respell(self, self->peers.words[i]);
    for (int i = 0; i < self->settings.count && (command->bit & FOR_ANSWERS || self->model); i++)
        self->settings.words[i] = respell(self, self->settings.words[i]);
    if (command->bit == FOR_QUANTIZE)
        self->subjects.words[2] = respell(self, self->subjects.words[2]);
}

assay_status options_parse(const command *command, int count, char **arguments, options *self,
                           assay_error *error) {
    *self = (options){0};
    for (int i = 0; i < count; i++) {
        const char *word = arguments[i];
        const char *equals = strchr(word, '=');
        if (*word != '-') {
            if (!*command->usage)
                return REFUSE(error, "%s does not take '%s'", command->name, word);
            bool is_setting = equals && command->bit & (FOR_CASES | FOR_ANSWERS) &&
                              !memchr(word, '/', (size_t)(equals - word)); // a path may have a =
            TRY(append(is_setting ? &self->settings : &self->subjects, word, error));
            continue;
        }
        const option *option = options_find(word);
        if (!option || !(option->commands & command->bit))
            return refuse_option(command, word, error);
        const char *value = equals ? equals + 1 : NULL;
        bool truth;
        if (!value && option->kind == SWITCH && i + 1 < count &&
            truth_find(arguments[i + 1], &truth))
            return REFUSE(error, "%s takes its value after an equals sign: %s=%s", word, word,
                          truth ? "true" : "false");
        if (!value && option->kind >= VALUE && i + 1 < count)
            value = arguments[++i];
        TRY(store(option, value, self, error));
    }
    respell_names(command, self);
    return ASSAY_OK;
}

void options_note_sweeps(const command *command, const options *self) {
    for (int i = 0; i < self->settings.count && command->bit & FOR_CASES; i++) {
        const char *setting = self->settings.words[i];
        int64_t joined = unlikely_number(strchr(setting, '=') + 1);
        if (joined)
            fprintf(stderr, "assay: note: %s is a sweep of two values; for one, write %lld\n",
                    setting, (long long)joined);
    }
}

assay_status options_read_count(const char *name, const char *value, uint64_t low, uint64_t high,
                                uint64_t *result, assay_error *error) {
    if (!value)
        return ASSAY_OK;
    errno = 0;
    *result = strtoull(value, NULL, 10);
    if (value[strspn(value, "0123456789")] || errno || *result < low || *result > high)
        return REFUSE(error, "%s must be a whole number from %llu to %llu, not '%s'", name,
                      (unsigned long long)low, (unsigned long long)high, value);
    return ASSAY_OK;
}

assay_status options_read_device(const options *options, assay_device_options *result,
                                 assay_error *error) {
    uint64_t threads = 0;
    if (options->threads && strcmp(options->threads, "-1") != 0) // llama.cpp's word for the default
        TRY(options_read_count("--threads", options->threads, 1, TEAM_MAX_SIZE, &threads, error));
    *result = *ASSAY_DEVICE(.id = options->device, .threads = (int)threads,
                            .no_dependent_launch = options->no_dependent_launch,
                            .default_limits = options->default_limits);
    return ASSAY_OK;
}

assay_status options_open_device(const options *options, const char *id, bool warns,
                                 assay_device **result, assay_error *error) {
    assay_device_options wanted;
    TRY(options_read_device(options, &wanted, error));
    wanted.id = id;
    *result = assay_device_open(&wanted, error);
    if (!*result)
        return error->status;
    if (warns && *assay_device_describe(*result)->warning)
        fprintf(stderr, "assay: warning: %s\n", assay_device_describe(*result)->warning);
    return ASSAY_OK;
}

void options_describe_settings(const command *command, text *out) {
    if (command->bit & FOR_MODELS)
        text_add(out, "\nSettings of a model:\n  math=fast|exact  kv=auto|f16|bf16|f32%s\n",
                 command->bit == FOR_BENCH   ? "  prefill=512  decode=128\n  sequences=N   so many "
                                               "at once, in an engine, which also takes kv=f8_e4m3"
                 : command->bit == FOR_SERVE ? "|f8_e4m3"
                                             : "");
    if (!(command->bit & FOR_CASES))
        return;
    text_add(
        out,
        "\nSettings (a list such as m=1,8,512 is a sweep; `assay list OP` has an op's names):\n"
        "  m=8  w=q4_0  bias=none  eps=1e-5   an axis, an operand's type, a parameter\n"
        "  w.layout=plain|packed|transposed|padded|unaligned\n"
        "  w.batch=1                          broadcast an operand along an axis\n"
        "  math=exact|fast  invariant=0|1  in_place=OPERAND\n"
        "  data=");
    for (int i = 0; pattern_names[i]; i++)
        text_add(out, "%s%s", i == 0 ? "" : i % 8 ? "|" : "|\n       ", pattern_names[i]);
    text_add(out, "\n");
}

void options_print_help(const command *command) {
    printf("assay %s: %s\n\nUsage: assay %s %s\n\n", command->name, command->summary, command->name,
           command->usage);
    for (const option *next = known_options; next->name; next++)
        if (next->commands & command->bit)
            printf("  %s %-*s %s\n", next->name, 27 - (int)strlen(next->name), next->placeholder,
                   next->summary);
    text settings = {0};
    options_describe_settings(command, &settings);
    printf("%s", text_string(&settings));
    text_free(&settings);
}
