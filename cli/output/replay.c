#include <inttypes.h>
#include <string.h>

#include "session.h"

// Appends a space and a word, quoted so that a POSIX shell passes it on as it is.
static void add_word(text *out, const char *word) {
    static const char safe[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=/.,:";
    if (*word && !word[strspn(word, safe)]) {
        text_add(out, " %s", word);
        return;
    }
    text_add(out, " '");
    for (; *word; word++)
        text_add(out, *word == '\'' ? "'\\''" : "%c", *word);
    text_add(out, "'");
}

static void add_case(const kernel_case *kernel, const result *result, text *out) {
    const variant *variant = result->subject.variant;
    const verdict *verdict = &result->subject.verdict;
    test_case test_case = result->test_case;
    test_case.pattern = verdict->pattern;
    test_case.pattern_set = true;

    // Only a benchmark runs our own variants beside a kernel file.
    text_add(out, "assay %s",
             verdict->after_timing || (kernel && !variant->planned) ? "bench" : "check");
    if (kernel)
        add_word(out, kernel->file->path);
    else
        text_add(out, " %s%s%s", test_case.op->name, variant->call ? "" : "/",
                 variant->call ? "" : variant->name);
    text_add(out, " ");
    case_describe(&test_case, out);
    if (variant->call)
        text_add(out, " --vs %s", variant->name);
}

// The suite would take two types of weights if it were not told one, so f32 is spelt out too.
static void add_layer(const test_case *layer, text *out) {
    text_add(out, "assay bench --suite layer ");
    case_describe(layer, out);
    text_add(out, "%s", layer->operands[0].type == ASSAY_F32 ? " w=f32" : "");
}

void replay_command(const session *self, const result *result, text *out) {
    const options *options = self->options;
    const verdict *verdict = &result->subject.verdict;
    if (self->model) { // which has too many options to choose among
        text_add(out, "assay");
        for (char **word = options->command_line + 1; *word; word++)
            add_word(out, *word);
        if (!options->seed)
            text_add(out, " --seed %" PRIu64, self->runner.seed);
        return;
    }
    if (result->test_case.op == &op_layer)
        add_layer(&result->test_case, out);
    else
        add_case(session_kernel(self, &result->test_case), result, out);
    for (int i = 0; i < options->inputs.count; i++) {
        text_add(out, " --input");
        add_word(out, options->inputs.words[i]);
    }
    text_add(out, " --device %s --seed %" PRIu64, self->runner.device->info.id, self->runner.seed);
    if (options->python) {
        text_add(out, " --python");
        add_word(out, options->python);
    }
    if (options->timeout)
        text_add(out, " --timeout %s", options->timeout);
    if (options->threads)
        text_add(out, " --threads %s", options->threads);
    if (options->default_limits)
        text_add(out, " --default-limits");
    text_add(out, "%s%s%s", options->no_dependent_launch ? " --no-dependent-launch" : "",
             verdict->after_timing && options->hot ? " --hot" : "", options->once ? " --once" : "");
}
