#include <inttypes.h>
#include <string.h>

#include "harness/session/session.h"

void replay_add_word(text *out, const char *word) {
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
    const subject *subject = &result->subject;
    test_case test_case = result->test_case;
    test_case.pattern = subject->verdict.pattern;
    test_case.pattern_set = true;

    // Only a benchmark runs our own variants beside a kernel file.
    bool is_rival = kernel && subject->kind != SUBJECT_KERNEL;
    text_add(out, "assay %s", subject->verdict.after_timing || is_rival ? "bench" : "check");
    if (kernel)
        replay_add_word(out, kernel->file->path);
    else if (subject->kind == SUBJECT_PEER)
        text_add(out, " %s", test_case.op->name);
    else
        text_add(out, " %s/%s", test_case.op->name, subject->variant->name);
    text_add(out, " ");
    case_describe(&test_case, out);
    if (subject->kind == SUBJECT_PEER)
        text_add(out, " --vs %s", subject->variant->name);
}

// The suite would take two types of weights if it were not told one, so f32 is spelt out too.
static void add_layer(const test_case *layer, text *out) {
    text_add(out, "assay bench --suite layer ");
    case_describe(layer, out);
    text_add(out, "%s", layer->operands[0].type == ASSAY_F32 ? " w=f32" : "");
}

// A case's inputs depend on the seed and not on the cases before it.
static void add_solution(const session_options *options, const result *result, text *out) {
    text_add(out, "assay %s", options->mode == RUN_BENCH ? "bench" : "check");
    replay_add_word(out, result->subject.variant->name);
    text_add(out, " --problem");
    replay_add_word(out, options->problem);
    for (int i = 0; i < options->settings.count; i++)
        replay_add_word(out, options->settings.words[i]);
}

void replay_command(const session *self, const result *result, text *out) {
    const session_options *options = &self->options;
    const verdict *verdict = &result->subject.verdict;
    if (result->subject.kind == SUBJECT_CALLBACK || (result->task && !options->problem))
        return;
    if (self->model) {
        text_add(out, "%s", text_string(&self->model_replay));
        return;
    }
    if (result->task)
        add_solution(options, result, out);
    else if (result->test_case.op == &op_layer)
        add_layer(&result->test_case, out);
    else
        add_case(session_kernel(self, &result->test_case), result, out);
    for (int i = 0; i < options->inputs.count; i++) {
        text_add(out, " --input");
        replay_add_word(out, options->inputs.words[i]);
    }
    text_add(out, " --device %s --seed %" PRIu64, self->runner.device->info.id, self->runner.seed);
    if (options->python) {
        text_add(out, " --python");
        replay_add_word(out, options->python);
    }
    if (options->timeout_seconds > 0)
        text_add(out, " --timeout %.15g", options->timeout_seconds);
    if (options->device.threads)
        text_add(out, " --threads %d", options->device.threads);
    if (options->device.default_limits)
        text_add(out, " --default-limits");
    text_add(out, "%s%s%s", options->device.no_dependent_launch ? " --no-dependent-launch" : "",
             verdict->after_timing && options->hot ? " --hot" : "",
             options->mode == RUN_ONCE ? " --once" : "");
}
