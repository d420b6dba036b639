// Answering a prompt, or one turn after another.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "models.h"
#include "transcript.h"
#include "turns.h"

typedef struct conversation {
    model_run *run;
    transcript transcript;
    text turn; // that is being read or written
    int refused_turns;
    bool has_checked_tools;
} conversation;

static volatile sig_atomic_t is_interrupted;

static void note_interrupt(int number) {
    is_interrupted = number;
}

// ---- Prompts ----

static assay_status encode_raw(conversation *self, assay_error *error) {
    model_run *run = self->run;
    assay_tokens *tokens = &run->tokens;
    unsigned flags = ASSAY_ENCODE_BEGIN | (run->options->control_tokens ? ASSAY_ENCODE_CONTROL : 0);
    TRY(assay_tokenizer_encode(run->tokenizer, self->turn.data, self->turn.length, flags, tokens,
                               error));
    if (tokens->count > 1 &&
        tokens->ids[1] == assay_tokenizer_describe(run->tokenizer)->begin_token)
        memmove(tokens->ids, tokens->ids + 1,
                --tokens->count * sizeof *tokens->ids); // it has its own
    return ASSAY_OK;
}

static assay_status encode(conversation *self, assay_error *error) {
    model_run *run = self->run;
    run->tokens.count = 0;
    TRY(run->generation.continues
            ? encode_raw(self, error)
            : transcript_encode(&self->transcript, run->tokenizer, &run->tokens, error));
    if (run->options->tools && !self->has_checked_tools)
        transcript_warn_of_unused_tools(&self->transcript, run->tokenizer);
    self->has_checked_tools = true;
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

// To the prompt that has just been encoded.
static assay_status answer(conversation *self, assay_error *error) {
    model_run *run = self->run;
    if (!run->sequence)
        TRY(run_load(run, error));
    if (run->options->logits)
        return run_write_logits(run, error);
    self->turn.length = 0;
    is_interrupted = 0;
    TRY(run_answer(run, &is_interrupted, &self->turn, error));
    return transcript_add(&self->transcript, "assistant", &self->turn, error);
}

// ---- Chat ----

// One that does not fit the context or the memory, or that the template refuses, is left out.
static assay_status take_turn(conversation *self, assay_error *error) {
    TRY(transcript_add(&self->transcript, "user", &self->turn, error));
    assay_status status = encode(self, error);
    bool is_refused = status == ASSAY_ERROR_ARGUMENT;
    if (status == ASSAY_OK) {
        status = answer(self, error);
        is_refused = status == ASSAY_ERROR_MEMORY && self->run->sequence; // its cache cannot grow
    }
    if (!is_refused)
        return status;
    fprintf(stderr, "assay: %s. That turn is left out; /clear starts anew\n", error->message);
    transcript_drop_last(&self->transcript);
    self->refused_turns++;
    return ASSAY_OK;
}

static assay_status take_turns(conversation *self, turn_reader *reader, assay_error *error) {
    for (turn_kind kind = TURN_TEXT; kind != TURN_BYE && !ferror(stdout);) {
        TRY(turns_read(reader, &kind, &self->turn, error));
        if (kind == TURN_TEXT)
            TRY(take_turn(self, error));
        else if (kind == TURN_CLEAR)
            transcript_clear(&self->transcript);
        else if (kind == TURN_UNKNOWN_COMMAND)
            self->refused_turns++;
        else if (kind != TURN_BYE)
            TRY(transcript_set_thinking(&self->transcript, self->run->tokenizer, kind == TURN_THINK,
                                        error));
        if (kind == TURN_CLEAR && reader->is_terminal)
            fprintf(stderr, "The conversation is forgotten.\n");
    }
    if (self->refused_turns > 0 && !reader->is_terminal)
        return REFUSE(error, "%d of the turns had no answer", self->refused_turns);
    return ASSAY_OK;
}

// Until the model is loaded, Ctrl-C ends the command as usual.
static assay_status prepare_terminal(model_run *run, assay_error *error) {
    if (!run->sequence)
        TRY(run_load(run, error));
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt, .sa_flags = SA_RESTART},
              NULL);
    return ASSAY_OK;
}

static assay_status chat(conversation *self, bool has_prompt, assay_error *error) {
    if (has_prompt)
        TRY(encode(self, error));
    if (isatty(STDIN_FILENO))
        TRY(prepare_terminal(self->run, error));
    if (has_prompt)
        TRY(answer(self, error));
    turn_reader reader = turns_open();
    assay_status status = take_turns(self, &reader, error);
    turns_close(&reader);
    return status;
}

// ---- Starting ----

static assay_status choose_format(conversation *self, assay_error *error) {
    model_run *run = self->run;
    const options *options = run->options;
    bool has_format = assay_tokenizer_describe(run->tokenizer)->chat_format != NULL;
    if (!has_format && run_option_for_turns(options))
        return REFUSE(error,
                      "%s needs a chat format, and this model has no chat template; "
                      "--chat-template FILE gives it one",
                      run_option_for_turns(options));
    if (!has_format && !options->raw)
        fprintf(stderr, "assay: the model has no chat template, so this is --raw\n");
    run->generation.continues = options->raw || !has_format;
    return transcript_read_think(&self->transcript, options, run->tokenizer, error);
}

static assay_status read_prompt(conversation *self, assay_error *error) {
    if (isatty(STDIN_FILENO))
        fprintf(stderr, "assay: type the prompt, and end it with Ctrl-D\n");
    assay_status status = run_read_text("-", &self->turn, error);
    const char *file = self->run->options->messages;
    const char *role = transcript_last_role(&self->transcript);
    if (!file || !role)
        return status;
    return error_context(
        error, status,
        "%s ends with the role '%.40s', not 'user' or 'tool', so a prompt must follow", file, role);
}

static assay_status converse(conversation *self, assay_error *error) {
    const options *options = self->run->options;
    TRY(transcript_open(options, &self->transcript, error));
    TRY(choose_format(self, error));
    bool has_prompt = options->prompt || transcript_awaits_answer(&self->transcript);
    bool is_chat = options->chat || (!has_prompt && isatty(STDIN_FILENO) && !options->logits &&
                                     !self->run->generation.continues);
    if (options->prompt) {
        text_add(&self->turn, "%s", options->prompt);
    } else if (!has_prompt && !is_chat) {
        TRY(read_prompt(self, error));
    }
    if (self->turn.failed)
        return FAIL_NO_MEMORY(error);
    if (self->turn.length > 0)
        TRY(transcript_add(&self->transcript, "user", &self->turn, error));
    if (is_chat)
        return chat(self, has_prompt, error);
    TRY(encode(self, error));
    return answer(self, error);
}

assay_status run_conversation(model_run *self, assay_error *error) {
    conversation conversation = {self};
    assay_status status = converse(&conversation, error);
    transcript_free(&conversation.transcript);
    text_free(&conversation.turn);
    return status;
}
