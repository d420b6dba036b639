// What may come next on a command line, for the scripts in completion/. Each answer is a line, and
// ":files" stands for the names of files. Answers come from the tables that the parsers use.
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "cli.h"
#include "harness/bench/peers/peer.h"
#include "harness/bench/suites.h"
#include "model/layout.h"

// The word that is being typed. Answers begin with its first `settled` characters.
typedef struct stub {
    const char *word;
    int settled;
} stub;

static void offer(stub typed, const char *choice, const char *ending) {
    char answer[256];
    snprintf(answer, sizeof answer, "%.*s%s%s", typed.settled, typed.word, choice, ending);
    if (strncmp(answer, typed.word, strlen(typed.word)) == 0)
        puts(answer);
}

static void offer_each(stub typed, const char *const *choices) {
    for (; *choices; choices++)
        offer(typed, *choices, "");
}

#define OFFER(typed, ...) offer_each(typed, (const char *const[]){__VA_ARGS__, NULL})

static void offer_files(void) {
    puts(":files");
}

static void offer_device(const assay_device_info *info, void *typed) {
    if (!*info->unavailable)
        offer(*(stub *)typed, info->id, "");
}

static void offer_model_types(stub typed, bool for_gguf) {
    for (assay_type type = 0, found; assay_type_name(type); type++)
        if (layout_find_type(assay_type_name(type), &found, NULL) == ASSAY_OK &&
            (!for_gguf || layout_file_type(type) >= 0))
            offer(typed, assay_type_name(type), "");
}

static void offer_value_of(const option *option, stub typed) {
    if (strcmp(option->name, "--device") == 0 && strchr(typed.word, ':')) {
        assay_device_list(offer_device, &typed); // only now, since it starts the drivers
    } else if (strcmp(option->name, "--device") == 0) {
        for (const backend *const *backend = backends; *backend; backend++)
            offer(typed, (*backend)->name, "");
    } else if (strcmp(option->name, "--suite") == 0) {
        for (int i = 0; suite_name(i); i++)
            offer(typed, suite_name(i), "");
    } else if (strcmp(option->name, "--vs") == 0) {
        for (int i = 0; peer_name(i); i++)
            offer(typed, peer_name(i), "");
    } else if (strcmp(option->name, "--quantize") == 0) {
        offer_model_types(typed, false);
    } else if (strstr(option->placeholder, "FILE") || strstr(option->placeholder, "PATH") ||
               strstr(option->placeholder, "DIR") || strstr(option->placeholder, "PROGRAM")) {
        offer_files();
    }
}

// OP or OP/VARIANT; NULL for anything else.
static const op *op_named_by(const char *word) {
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "/"), word);
    const op *found;
    return op_find(name, &found, NULL) == ASSAY_OK ? found : NULL;
}

static void offer_ops(stub typed, bool with_variants) {
    const char *slash = strchr(typed.word, '/');
    const op *named = op_named_by(typed.word);
    if (!slash || !named || !with_variants) {
        for (int kind = OP_FIRST; kind < OP_END; kind++)
            offer(typed, op_of(kind)->name, "");
        return;
    }
    typed.settled = (int)(slash + 1 - typed.word);
    for (const backend *const *backend = backends; *backend; backend++) {
        const variant *list = backend_variants(*backend, named);
        FOR_EACH (i, list)
            offer(typed, list[i].name, "");
    }
}

static void offer_setting_names(const op *op, stub typed) {
    FOR_EACH (i, op->axes)
        offer(typed, op->axes[i].name, "=");
    FOR_EACH (i, op->operands)
        offer(typed, op->operands[i].setting ? op->operands[i].setting : op->operands[i].name, "=");
    FOR_EACH (i, op->parameters)
        offer(typed, op->parameters[i].name, "=");
    OFFER(typed, "math=", "data=", "invariant=", "in_place=");
}

static void offer_if_taken(const op *op, const char *name, const char *value, stub typed) {
    test_case trial = case_default(op);
    if (case_set(&trial, name, value, NULL) == ASSAY_OK)
        offer(typed, value, "");
}

// Tries every word that any setting takes. In a sweep, the last value is the one being typed.
static void offer_setting_values(const op *op, stub typed) {
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(typed.word, "="), typed.word);
    const char *comma = strrchr(typed.word, ',');
    typed.settled = (int)((comma ? comma : strchr(typed.word, '=')) + 1 - typed.word);

    for (assay_type type = 0; assay_type_name(type); type++)
        offer_if_taken(op, name, assay_type_name(type), typed);
    FOR_EACH (i, op->operands)
        offer_if_taken(op, name, op->operands[i].name, typed);
    FOR_EACH (i, op->parameters)
        for (const char *const *word = op->parameters[i].words; word && *word; word++)
            offer_if_taken(op, name, *word, typed);
    const char *const *lists[] = {pattern_names, layout_names, math_names, scaling_names,
                                  (const char *const[]){"none", NULL}};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (const char *const *word = lists[i]; *word; word++)
            offer_if_taken(op, name, *word, typed);
}

static void offer_for_cases(const options *so_far, stub typed) {
    bool is_value = strchr(typed.word, '=');
    for (int i = 0; i < so_far->subjects.count; i++) {
        const op *op = op_named_by(so_far->subjects.words[i]);
        if (op && is_value)
            offer_setting_values(op, typed);
        else if (op)
            offer_setting_names(op, typed);
    }
}

static void offer_argument(const command *command, const options *so_far, stub typed) {
    int position = so_far->subjects.count;
    if (command->bit & (FOR_CHECK | FOR_BENCH | FOR_TUNE)) {
        offer_for_cases(so_far, typed);
        // After an op, its settings would be lost among the other ops and the files.
        if (strchr(typed.word, '=') || (position > 0 && (!*typed.word || so_far->settings.count)))
            return;
        offer_ops(typed, command->bit != FOR_TUNE);
        offer_files();
    } else if (command->bit == FOR_LIST || (command->bit == FOR_NEW && position == 0)) {
        offer_ops(typed, false);
    } else if (command->bit == FOR_QUANTIZE && position == 2) {
        offer_model_types(typed, true);
    } else if (command->bit & FOR_ANSWERS && position > 0) {
        OFFER(typed, "math=fast", "math=exact", "kv=f16", "kv=bf16", "kv=f32");
        if (command->bit == FOR_SERVE)
            OFFER(typed, "kv=f8_e4m3");
    } else if (*command->usage) {
        offer_files();
    }
}

static void complete_command(const command *command, int count, char **words) {
    stub typed = {words[count - 1]};
    const option *last = count > 1 ? options_find(words[count - 2]) : NULL;
    const option *own = options_find(typed.word);
    const char *equals = strchr(typed.word, '=');
    if (last && last->kind >= VALUE && !strchr(words[count - 2], '=')) {
        offer_value_of(last, typed);
    } else if (own && equals) {
        offer_value_of(own, (stub){typed.word, (int)(equals + 1 - typed.word)});
    } else if (*typed.word == '-') {
        for (const option *next = known_options; next->name; next++)
            if (next->commands & command->bit)
                offer(typed, next->name, "");
    } else {
        options so_far;
        options_parse(command, count - 1, words, &so_far, NULL); // as far as it makes sense
        offer_argument(command, &so_far, typed);
    }
}

void complete_print(int count, char **words) {
    if (count == 1)
        OFFER((stub){words[0]}, "--help", "--version");
    for (const command *next = known_commands; next->name && count > 0; next++) {
        if (count == 1)
            offer((stub){words[0]}, next->name, "");
        else if (strcmp(words[0], next->name) == 0)
            complete_command(next, count - 1, words + 1);
    }
}
