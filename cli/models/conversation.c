// Answering a prompt, or one after another. Only the answers go to standard output.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/sequence.h"
#include "models.h"

typedef struct conversation {
    model_run *run;
    assay_turn *turns; // which own their texts
    size_t turn_count;
    text pending; // the turn that is being read or written
} conversation;

static assay_status end_turn(conversation *self, assay_role role, assay_error *error) {
    assay_turn *turns = realloc(self->turns, (self->turn_count + 1) * sizeof *turns);
    self->turns = turns ? turns : self->turns;
    text_add(&self->pending, "%s", ""); // so that an empty turn has memory too
    if (!turns || self->pending.failed)
        return FAIL_NO_MEMORY(error);
    turns[self->turn_count++] = (assay_turn){role, self->pending.data, self->pending.length};
    self->pending = (text){0};
    return ASSAY_OK;
}

// ---- Answering ----

static bool print_token(int32_t token, const char *piece, size_t bytes, void *user) {
    (void)token;
    text_add_bytes(user, piece, bytes);
    return fwrite(piece, 1, bytes, stdout) == bytes && fflush(stdout) == 0;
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

static assay_status encode(conversation *self, assay_error *error) {
    model_run *run = self->run;
    run->tokens.count = 0;
    if (run->generation.continues)
        TRY(assay_tokenizer_encode(run->tokenizer, self->turns[0].text, self->turns[0].bytes,
                                   ASSAY_ENCODE_BEGIN, &run->tokens, error));
    else
        TRY(assay_tokenizer_encode_chat(run->tokenizer, self->turns, self->turn_count, &run->tokens,
                                        error));
    int64_t count = (int64_t)run->tokens.count;
    int64_t context = model_setup_context(&run->setup, run->trained_context);
    if (count <= context)
        return ASSAY_OK;
    return REFUSE(error,
                  "the %s has %" PRId64 " tokens, but the context holds %" PRId64 "; %s %" PRId64,
                  run->sequence ? "conversation" : "prompt", count, context,
                  count <= run->trained_context ? "--context can raise it to"
                                                : "the model was trained for no more than",
                  run->trained_context);
}

// Takes the pending text as the user's turn.
static assay_status answer(conversation *self, assay_error *error) {
    model_run *run = self->run;
    TRY(end_turn(self, ASSAY_ROLE_USER, error));
    TRY(encode(self, error));
    if (!run->sequence)
        TRY(run_load(run, error));
    if (run->options->logits)
        return run_write_logits(run, error);
    assay_generation generation = run->generation;
    generation.prompt = run->tokens.ids;
    generation.prompt_count = run->tokens.count;
    generation.visit = print_token;
    generation.user = &self->pending;
    const assay_generation_report *report = assay_generate(run->sequence, &generation, error);
    if (!report)
        return error->status;
    printf("\n");
    fflush(stdout);
    print_report(run, report);
    return end_turn(self, ASSAY_ROLE_ASSISTANT, error);
}

// ---- Asking ----

// Empty lines are passed over.
static assay_status answer_lines(conversation *self, assay_error *error) {
    for (text *line = &self->pending; !ferror(stdout);) {
        if (isatty(STDIN_FILENO))
            fprintf(stderr, "> ");
        ssize_t length = getline(&line->data, &line->capacity, stdin);
        if (length < 0 && feof(stdin))
            break;
        if (length < 0)
            return FAIL(error, ASSAY_ERROR_FILE, "cannot read standard input: %s", strerror(errno));
        line->length = (size_t)length;
        TRY(run_tidy_text("standard input", line, error));
        if (line->length > 0)
            TRY(answer(self, error));
    }
    return ASSAY_OK;
}

static assay_status converse(conversation *self, assay_error *error) {
    const options *options = self->run->options;
    bool has_format = assay_tokenizer_describe(self->run->tokenizer)->chat_format != NULL;
    if (!has_format && (options->chat || options->system))
        return REFUSE(error, "%s needs a chat format, and this model has none that Assay knows",
                      options->chat ? "--chat" : "--system");
    if (!has_format && !options->raw)
        fprintf(stderr, "assay: the model has no chat format that Assay knows, so this is --raw\n");
    self->run->generation.continues = options->raw || !has_format;
    if (options->system) {
        text_add(&self->pending, "%s", options->system);
        TRY(end_turn(self, ASSAY_ROLE_SYSTEM, error));
    }

    if (options->prompt) {
        text_add(&self->pending, "%s", options->prompt);
        TRY(answer(self, error));
    } else if (options->prompt_file || !options->chat) {
        if (!options->prompt_file && isatty(STDIN_FILENO))
            fprintf(stderr, "assay: type the prompt, and end it with Ctrl-D\n");
        TRY(run_read_text(options->prompt_file ? options->prompt_file : "-", &self->pending,
                          error));
        TRY(answer(self, error));
    }
    return options->chat ? answer_lines(self, error) : ASSAY_OK;
}

assay_status run_conversation(model_run *self, assay_error *error) {
    conversation conversation = {self};
    assay_status status = converse(&conversation, error);
    for (size_t i = 0; i < conversation.turn_count; i++)
        free((char *)conversation.turns[i].text);
    free(conversation.turns);
    text_free(&conversation.pending);
    return status;
}
