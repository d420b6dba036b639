// Writing one answer. Only its text goes to standard output.
#include <inttypes.h>
#include <stdio.h>

#include "engine/sequence.h"
#include "models.h"
#include "waiting.h"

typedef struct writer {
    const volatile sig_atomic_t *is_interrupted;
    text *answer;
    waiting first_token;
} writer;

static bool goes_on(void *user) {
    return !*((const writer *)user)->is_interrupted;
}

static bool print_token(int32_t token, const char *piece, size_t bytes, void *user) {
    (void)token;
    writer *self = user;
    waiting_end(&self->first_token);
    text_add_bytes(self->answer, piece, bytes);
    return fwrite(piece, 1, bytes, stdout) == bytes && fflush(stdout) == 0 && goes_on(user);
}

static void print_report(const model_run *run, const assay_generation_report *report) {
    int64_t context = model_setup_context(&run->setup, run->trained_context);
    if (report->stop == ASSAY_STOP_CONTEXT)
        fprintf(stderr, "assay: stopped, because the context of %" PRId64 " tokens is full; %s\n",
                context,
                context < run->trained_context ? "--context can raise it"
                                               : "the model has no more");
    fprintf(stderr, "[%s: %" PRId64 " tokens read in %s ms, %" PRId64 " written",
            assay_device_describe(run->device)->id, report->prefilled,
            figure_in_words(report->prefill_us * 1e-3).string, report->generated);
    if (report->decoded)
        fprintf(stderr, " at %s a second",
                figure_in_words((double)report->decoded / report->decode_us * 1e6).string);
    if (run->generation.speculate)
        fprintf(stderr, "; %" PRId64 " of %" PRId64 " drafted were right", report->accepted,
                report->drafted);
    assay_type cache = run->sequence->state.options.type;
    if (run->setup.sequence.cache == ASSAY_CACHE_AUTO && cache != ASSAY_F16)
        fprintf(stderr, "; kv=%s, since f16 overflowed", assay_type_name(cache));
    if (run->generation.temperature > 0)
        fprintf(stderr, "; --seed %" PRIu64, run->generation.seed);
    fprintf(stderr, "]\n");
}

assay_status run_answer(model_run *self, const volatile sig_atomic_t *is_interrupted, text *answer,
                        assay_error *error) {
    assay_generation generation = self->generation;
    generation.prompt = self->tokens.ids;
    generation.prompt_count = self->tokens.count;
    generation.visit = print_token;
    generation.keeps_reading = goes_on;
    writer out = {.is_interrupted = is_interrupted, .answer = answer};
    generation.user = &out;
    bool compiles = !self->sequence->is_on_host && self->sequence->length == 0;
    waiting_begin(&out.first_token,
                  compiles ? "Compiling kernels and reading the prompt" : "Reading the prompt");
    const assay_generation_report *report = assay_generate(self->sequence, &generation, error);
    waiting_end(&out.first_token);
    if (!report)
        return error->status;
    printf("\n");
    fflush(stdout);
    print_report(self, report);
    return answer->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
