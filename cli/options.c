#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "cli.h"

typedef enum option_kind { FLAG, VALUE, VALUES } option_kind;

typedef struct option {
    const char *name, *placeholder;
    option_kind kind;
    size_t offset;
    unsigned commands;
    const char *summary;
} option;

#define AT(field) offsetof(options, field)
#define FOR_RUNS (FOR_CHECK | FOR_BENCH)
#define FOR_CASES (FOR_RUNS | FOR_TUNE)

// clang-format off
static const option known[] = {
    {"--device", "ID", VALUE, AT(device), FOR_CASES, "cuda[:N], webgpu[:N] or cpu; the default is the best there is"},
    {"--input", "NAME=FILE[:TENSOR]", VALUES, AT(inputs), FOR_RUNS, "take an operand from a .npy, safetensors or GGUF file"},
    {"--vs", "PEER", VALUES, AT(peers), FOR_RUNS, "add cublas or openblas as a rival"},
    {"--quick", "", FLAG, AT(quick), FOR_CHECK, "only small cases that reach every variant"},
    {"--suite", "NAME", VALUE, AT(suite), FOR_BENCH | FOR_TUNE, "run a named list of cases, such as stream, decode, ladders or layer"},
    {"--all", "", FLAG, AT(all), FOR_BENCH, "time every variant, not only the library's choice"},
    {"--hot", "", FLAG, AT(hot), FOR_BENCH, "leave the operands in the caches"},
    {"--seconds", "S", VALUE, AT(seconds), FOR_BENCH | FOR_TUNE, "the most time to sample one variant for (0.5)"},
    {"--once", "", FLAG, AT(once), FOR_BENCH, "launch once and time nothing, for a profiler"},
    {"--emit", "", FLAG, AT(emit), FOR_RUNS, "print the kernels' expanded source instead"},
    {"--dump", "DIR", VALUE, AT(dump), FOR_RUNS, "write the inputs, the outputs and the reference's as .npy"},
    {"--timeout", "S", VALUE, AT(timeout), FOR_CASES, "the most time for one case of a kernel file (60)"},
    {"--python", "PROGRAM", VALUE, AT(python), FOR_CASES, "runs a kernel file's Python reference (python3)"},
    {"--json", "FILE", VALUE, AT(json), FOR_RUNS, "write the results as JSON; - for standard output"},
    {"--csv", "FILE", VALUE, AT(csv), FOR_RUNS, "the same as CSV"},
    {"--seed", "N", VALUE, AT(seed), FOR_CASES, "draw the same inputs as an earlier run"},
    {"--threads", "N", VALUE, AT(threads), FOR_CASES, "threads of the CPU device"},
    {"--no-dependent-launch", "", FLAG, AT(no_dependent_launch), FOR_RUNS, "start each kernel only when the last has ended"},
    {"--default-limits", "", FLAG, AT(default_limits), FOR_RUNS, "hold WebGPU to the limits and features that every adapter has"},
    {"--verbose", "", FLAG, AT(verbose), FOR_RUNS, "show more about each row, and every variant that refuses"},
    {"--shard", "I/N", VALUE, AT(shard), FOR_CHECK | FOR_TUNE, "do one of N parts of the work, for N processes to share it"},
    {"--forget", "", FLAG, AT(forget), FOR_TUNE, "remove the records of these cases instead"},
    {"--fail-above", "PERCENT", VALUE, AT(fail_above), FOR_COMPARE, "exit with 1 if a case is surely slower by more than this"},
    {"--same-within", "PERCENT", VALUE, AT(same_within), FOR_COMPARE, "the largest change that counts as none (2)"},
    {"-o", "FILE", VALUE, AT(output), FOR_REPORT, "the page to write; - for standard output"},
    {"--help", "", FLAG, AT(help), ~0U, "show this"},
};
// clang-format on

static assay_status append(word_list *list, const char *word, assay_error *error) {
    if (list->count == MOST_WORDS)
        return REFUSE(error, "too many arguments like '%s'; the limit is %d", word, MOST_WORDS);
    list->words[list->count++] = word;
    return ASSAY_OK;
}

static const option *find(const char *word) {
    size_t length = strcspn(word, "=");
    for (const option *next = known; next < known + COUNT_OF(known); next++)
        if (strlen(next->name) == length && strncmp(next->name, word, length) == 0)
            return next;
    return strcmp(word, "-h") == 0 ? find("--help") : NULL;
}

static assay_status store(const option *option, const char *value, options *self,
                          assay_error *error) {
    void *field = (char *)self + option->offset;
    if (option->kind == FLAG) {
        *(bool *)field = true;
        return value ? REFUSE(error, "%s takes no value", option->name) : ASSAY_OK;
    }
    if (!value || !*value || strncmp(value, "--", 2) == 0)
        return REFUSE(error, "%s needs a value: %s %s", option->name, option->name,
                      option->placeholder);
    if (option->kind == VALUES)
        return append(field, value, error);
    if (*(const char **)field)
        return REFUSE(error, "%s is given twice", option->name);
    *(const char **)field = value;
    return ASSAY_OK;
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
            bool is_setting = equals && command->bit & FOR_CASES; // elsewhere, a file may have a =
            TRY(append(is_setting ? &self->settings : &self->subjects, word, error));
            continue;
        }
        const option *option = find(word);
        if (!option || !(option->commands & command->bit))
            return REFUSE(error, "%s has no option '%s'; see assay %s --help", command->name, word,
                          command->name);
        const char *value = equals ? equals + 1 : NULL;
        if (!value && option->kind != FLAG && i + 1 < count)
            value = arguments[++i];
        TRY(store(option, value, self, error));
    }
    return ASSAY_OK;
}

void options_print_help(const command *command) {
    printf("assay %s: %s\n\nUsage: assay %s %s\n\n", command->name, command->summary, command->name,
           command->usage);
    for (const option *next = known; next < known + COUNT_OF(known); next++)
        if (next->commands & command->bit)
            printf("  %s %-*s %s\n", next->name, 27 - (int)strlen(next->name), next->placeholder,
                   next->summary);
    if (!(command->bit & FOR_CASES))
        return;
    printf("\nSettings (a list such as m=1,8,512 is a sweep; `assay list OP` has an op's names):\n"
           "  m=8  w=q4_0  bias=none  eps=1e-5   an axis, an operand's type, a parameter\n"
           "  w.layout=plain|packed|transposed|padded|unaligned\n"
           "  w.batch=1                          broadcast an operand along an axis\n"
           "  math=exact|fast  invariant=0|1  in_place=OPERAND\n"
           "  data=normal|integers|positive|offset|tiny|wide|outliers|zeros\n");
}
